// The peer tests hold these figures against TFLite Micro itself.
#include "support/catch.hpp"
#include "support/target_trial.hpp"
#include "targets/target_file.hpp"
#include "targets/tflite_micro/arena_plan.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

targets::micro::ArenaPlan planned(const Model& model) {
  return targets::micro::plan_arena(model, targets::micro::read_offline_plan(model));
}

// As Vela writes it: the input and the output lie inside the scratch tensor.
Model compiled_for_ethos_u(const std::vector<int32_t>& plan) {
  Model model;
  Graph& graph = model.subgraphs.emplace_back();
  const Bytes bytes = Bytes::of(std::vector<uint8_t>(4, 1));
  const Tensors inputs{graph.add_tensor("commands", {DType::UINT8, {4}}, bytes),
                       graph.add_tensor("scratch", {DType::UINT8, {9600}}),
                       graph.add_tensor("x", {DType::INT8, {4800}})};
  graph.add_input(inputs.back());
  graph.add_output(graph.add_tensor("y", {DType::INT8, {3200}}));
  graph.add_node({.op = Op::CUSTOM, .custom = std::make_shared<CustomOperator>(CustomOperator{"ethos-u", bytes})},
                 inputs, graph.outputs());
  model.metadata.push_back({"OfflineMemoryAllocation", Bytes::of(plan)});
  return model;
}

}  // namespace

TEST_CASE("the arena has the gap that placing the largest tensors first leaves, until an offline plan closes it") {
  Model model;
  Sketch s(model);
  Random random(0);
  Tensor* x = s.input({DType::FLOAT32, {100, 16}});
  for (const Dim channels : {12, 12, 16})
    x = s.make(Op::FULLY_CONNECTED, {x, s.constant(random.array({DType::FLOAT32, {channels, x->shape()[1]}}))});
  s.output(x);
  CHECK(planned(model).buffers.bytes == 400 * (16 + 12 + 12));
  targets::micro::place_tensors(model, *targets::find_target("tflite-micro"));
  CHECK(planned(model).buffers.bytes == 400 * (16 + 12));
  const auto vela = targets::find_target("ethos-u");
  vela->backend.place_tensors(model, *vela);
  CHECK(model.metadata.empty());
}

TEST_CASE("preparing a layer with many scales can take more arena than running it") {
  Model model;
  Sketch s(model);
  const Quantization scales{std::vector(1000, 0.01F), Integers(1000)};
  Tensor* weights = s.constant(Array::of_integers({DType::INT8, {1000, 1}, scales}, Integers(1000, 1)));
  s.output(s.make(Op::FULLY_CONNECTED, {s.input({DType::INT8, {1, 1}, Quantization::per_tensor(1, 0)}), weights}));
  const targets::micro::ArenaPlan plan = planned(model);
  CHECK(plan.buffers.bytes == 1024);
  CHECK(plan.bytes() > plan.loading.persistent + 4000);
}

TEST_CASE("Vela's output is planned by its own offsets") {
  const Model model = compiled_for_ethos_u({0, 0, 4, -1, 0, 0, 4800});
  CHECK(planned(model).buffers.bytes == 9600 + 2 * 32);
  CHECK(join(targets::micro::footprint_of(model).registrations) == "AddEthosU");
  CHECK_FAILS_WITH(planned(compiled_for_ethos_u({0, 0, 4, -1, 0})), "the model's 4 tensors");
}

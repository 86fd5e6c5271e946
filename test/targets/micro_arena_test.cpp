// The peer tests hold these figures against TFLite Micro itself.
#include "support/catch.hpp"
#include "support/target_trial.hpp"
#include "targets/tflite_micro/arena_plan.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

using namespace opfit;
using namespace opfit::test;
using targets::micro::ArenaBuffer;

namespace {

std::vector<size_t> offsets_by_trial(const std::vector<ArenaBuffer>& buffers) {
  std::vector<size_t> offsets(buffers.size()), placed;
  for (size_t bytes = 8; bytes > 0; --bytes)
    for (size_t i = buffers.size(); i-- > 0;) {
      if (buffers[i].bytes != bytes) continue;
      const auto collides = [&](size_t other) {
        return buffers[other].first <= buffers[i].last && buffers[i].first <= buffers[other].last &&
               offsets[other] < offsets[i] + bytes && offsets[i] < offsets[other] + buffers[other].bytes;
      };
      while (std::ranges::any_of(placed, collides)) ++offsets[i];
      placed.push_back(i);
    }
  return offsets;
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

TEST_CASE("TFLite Micro's planner gives each buffer, from the largest, the lowest free offset") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    std::vector<ArenaBuffer> buffers(random.between(1, 30));
    for (ArenaBuffer& buffer : buffers) {
      buffer.bytes = random.between(1, 8);
      buffer.first = random.between(0, 20);
      buffer.last = buffer.first + random.between(0, 9);
    }
    CHECK(targets::micro::place_greedily(buffers).offsets == offsets_by_trial(buffers));
  }
}

TEST_CASE("the arena has the gap that placing the largest tensors first leaves") {
  Model model;
  Sketch s(model);
  Random random(0);
  Tensor* x = s.input({DType::FLOAT32, {100, 16}});
  for (const Dim channels : {12, 12, 16})
    x = s.make(Op::FULLY_CONNECTED, {x, s.constant(random.array({DType::FLOAT32, {channels, x->shape()[1]}}))});
  s.output(x);
  CHECK(targets::micro::plan_arena(model).layout.bytes == 400 * (16 + 12 + 12));
}

TEST_CASE("preparing a layer with many scales can take more arena than running it") {
  Model model;
  Sketch s(model);
  const Quantization scales{std::vector(1000, 0.01F), Integers(1000)};
  Tensor* weights = s.constant(Array::of_integers({DType::INT8, {1000, 1}, scales}, Integers(1000, 1)));
  s.output(s.make(Op::FULLY_CONNECTED, {s.input({DType::INT8, {1, 1}, Quantization::per_tensor(1, 0)}), weights}));
  const targets::micro::ArenaPlan plan = targets::micro::plan_arena(model);
  CHECK(plan.layout.bytes == 1024);
  CHECK(plan.bytes() > plan.persistent_bytes + 4000);
}

TEST_CASE("Vela's output is planned by its own offsets") {
  const Model model = compiled_for_ethos_u({0, 0, 4, -1, 0, 0, 4800});
  CHECK(targets::micro::plan_arena(model).layout.bytes == 9600 + 2 * 32);
  CHECK(join(targets::micro::footprint_of(model).registrations) == "AddEthosU");
  CHECK_FAILS_WITH(targets::micro::plan_arena(compiled_for_ethos_u({0, 0, 4, -1, 0})), "the model's 4 tensors");
}

// Pairs of models that differ in ways that a careless comparison misses.
#include <cmath>

#include "evaluate/verify.hpp"
#include "support/catch.hpp"
#include "support/message.hpp"
#include "support/single_op.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// `build` is told whether to make the changed model.
using Twins = std::function<void(Model&, bool is_changed)>;

Verification verify_twins(const Twins& build, const VerifyOptions& options = {}) {
  Model first, same, changed;
  build(first, false);
  build(same, false);
  build(changed, true);
  CHECK(verify(first, same, options).agrees());
  return verify(first, changed, options);
}

Tensor* floats_in(Sketch& s, const Shape& shape) { return s.input({DType::FLOAT32, shape}); }

void add_two_outputs(Model& model, bool in_other_order) {
  Sketch s(model);
  Tensor* x = floats_in(s, {4});
  const Tensors results{s.make(Op::SIN, {x}), s.make(Op::COS, {x})};
  s.output(in_other_order ? Tensors{results[1], results[0]} : results);
  model.signatures.push_back({"run", 0, {{"x", x}}, {{"sin", results[0]}, {"cos", results[1]}}});
}

}  // namespace

TEST_CASE("verify pairs outputs by their names in the signature") {
  CHECK(verify_twins(add_two_outputs).agrees());
  CHECK(!verify_twins(add_two_outputs, {.interface = {.by_position = true}}).agrees());
  CHECK(!verify_twins([](Model& model, bool is_changed) {
           add_two_outputs(model, false);
           if (is_changed) std::swap(model.signatures[0].outputs[0].name, model.signatures[0].outputs[1].name);
         }).agrees());
}

TEST_CASE("a changed interface is a difference") {
  const auto change_after = [](const std::function<void(Model&)>& edit) {
    return verify_twins([&](Model& model, bool is_changed) {
             add_two_outputs(model, false);
             if (is_changed) edit(model);
           })
        .interface_change;
  };
  CHECK(change_after([](Model& m) { m.signatures[0].key = "other"; }) == "it has no signature 'run'");
  CHECK(change_after([](Model& m) { m.signatures.clear(); }) == "it has 0 signatures instead of 1");
  CHECK(change_after([](Model& m) { m.signatures[0].inputs[0].name = "y"; }) == "signature 'run': it has no input 'x'");
  CHECK(change_after([](Model& m) {
          m.main().inputs()[0]->type.shape = {5};
        }).ends_with("float32[5] instead of float32[4]"));
}

TEST_CASE("verify tries odd sizes, pixel values, and inputs that avoid NaN") {
  CHECK(!verify_twins([](Model& model, bool is_changed) {
           Sketch s(model);
           const Settings pool{{opt::padding, is_changed ? Padding::VALID : Padding::SAME},
                               {opt::stride_h, 2},
                               {opt::stride_w, 2},
                               {opt::filter_height, 2},
                               {opt::filter_width, 2}};
           s.output(s.make(Op::MAX_POOL_2D, {floats_in(s, {1, dynamic_dim, dynamic_dim, 1})}, pool));
         }).agrees());
  CHECK(verify_twins([](Model& model, bool is_changed) {
          Sketch s(model);
          Tensor* bright = s.make(Op::RELU, {s.add(floats_in(s, {8, 8}), s.scalar(-100))});
          s.output(s.make(Op::TANH, {s.mul(bright, s.scalar(is_changed ? 0.02F : 0.01F))}));
        }).inputs.back() == "pixels");
  CHECK(!verify_twins([](Model& model, bool is_changed) {
           Sketch s(model);
           Tensor* logs = s.mul(s.make(Op::LOG, {floats_in(s, {64})}), s.scalar(is_changed ? 2 : 1));
           s.output(s.make(Op::SUM, {logs, s.int32s({0})}));
         }).agrees());
}

TEST_CASE("a masked logit does not widen the tolerance of the others") {
  for (const float mask : {-1e4F, -1e9F, -3.4e38F})
    CHECK(compare(floats({3}, {mask, 0.5, 2}), floats({3}, {mask * 1.00001F, 0.51, 2}), {}).mismatches == 1);
  CHECK(!compare(floats({3}, {-5000, -900, 70}), floats({3}, {-5000, -900, 70.1}), {}).differs());
}

TEST_CASE("verify finds the one changed row of a large table") {
  CHECK(verify_twins([](Model& model, bool is_changed) {
          Sketch s(model);
          std::vector<float> table(50'000);
          for (size_t i = 0; i < table.size(); ++i)
            table[i] = static_cast<float>(is_changed && i == 43'210 ? 0 : i % 97);
          s.output(s.gather(s.floats(table, {50'000}), s.input({DType::INT32, {4}}), 0));
        }).inputs.back() == "ids");
}

TEST_CASE("one signature sees the state that another stores") {
  CHECK(!verify_twins([](Model& model, bool is_changed) {
           const auto variable = [](Sketch& s) {
             return s.make(Op::VAR_HANDLE, {}, {{opt::shared_name, std::string("v")}},
                           Result(DType::RESOURCE).shaped({}));
           };
           Sketch writer(model), reader(model);
           Tensor* x = floats_in(writer, {4});
           Tensor* stored = writer.mul(x, writer.scalar(is_changed ? 2 : 1));
           model.main().add_node({.op = Op::ASSIGN_VARIABLE}, {variable(writer), stored}, {});
           writer.output(writer.make(Op::ABS, {x}));
           reader.output(reader.make(Op::READ_VARIABLE, {variable(reader)}, {}, Result(DType::FLOAT32).shaped({4})));
           model.signatures = {{"write", 0}, {"read", 1}};
         }).agrees());
}

TEST_CASE("outputs that are NaN, constant or saturated on every input prove nothing") {
  const auto complaint = [](Tensor* (*compute)(Sketch&, Tensor*)) {
    Model model;
    Sketch s(model);
    s.output(compute(s, floats_in(s, {8})));
    return message_of([&] { verify(model, model, {}); });
  };
  CHECK(complaint([](Sketch& s, Tensor* x) { return s.make(Op::SQRT, {s.add(s.make(Op::SIN, {x}), s.scalar(-2))}); }) ==
        "output 'out0' is all NaN on every input that was tried, so comparing it shows nothing; give real inputs with "
        "--input");
  CHECK(complaint([](Sketch& s, Tensor* x) {
          return s.make(Op::MAXIMUM, {s.make(Op::SIN, {x}), s.scalar(2)});
        }).starts_with("output 'out0' is constant"));
  CHECK(complaint([](Sketch& s, Tensor* x) {
          return s.make(Op::TANH, {s.mul(s.make(Op::COS, {x}), s.scalar(1e30))});
        }).starts_with("output 'out0' is saturated"));
  CHECK(complaint([](Sketch& s, Tensor* x) { return s.make(Op::SHAPE, {s.make(Op::ABS, {x})}, {}, DType::INT32); }) ==
        "(none)");
}

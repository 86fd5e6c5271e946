#include "evaluate/verify.hpp"

#include <cmath>

#include "evaluate/sample_inputs.hpp"
#include "support/catch.hpp"
#include "support/single_op.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// out0 = (x + offset) * x
Model parabola(float offset, Dim batch = dynamic_dim) {
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.input({DType::FLOAT32, {batch, 8}});
  Tensor* shifted = sketch.add(x, sketch.scalar(offset));
  shifted->name = "shifted";
  sketch.output(sketch.mul(shifted, x));
  return model;
}

}  // namespace

TEST_CASE("compare counts mismatches, in steps where quantised, and knows NaN from a number") {
  const Array steps = quantized(DType::INT8, {3}, 0.5, 0, {1, 2, 3});
  const Array other = quantized(DType::INT8, {3}, 0.5, 0, {1, 3, 5});
  CHECK(cat(compare(steps, steps, {})) == "identical");
  CHECK(cat(compare(steps, other, {})) == "2 of 3 values differ, largest error 2 steps");
  CHECK(compare(steps, other, {.steps = 1}).mismatches == 1);
  CHECK(compare(int32s({1}, {1}), int32s({1}, {2}), {.steps = 1}).differs());
  CHECK(compare(floats({3}, {NAN, 1, INFINITY}), floats({3}, {NAN, NAN, 3e38}), {}).mismatches == 2);
  CHECK(!compare(floats({2}, {100, 0}), floats({2}, {100, 0.005}), {}).differs());
  CHECK(cat(compare(floats({1}, {1}), floats({}, {1}), {})) == "float32[1] became float32[]");
}

TEST_CASE("verify finds the same whether or not samples run side by side") {
  for (const float offset : {1.0F, 1.000001F, 1.01F}) {
    const Verification alone = verify(parabola(1, 2), parabola(offset, 2), {});
    const Verification shared = verify(parabola(1, 2), parabola(offset, 2), {.samples_at_once = 3});
    CHECK(shared.agrees() == (offset < 1.001F));
    CHECK(shared.inputs == alone.inputs);
    CHECK(shared.notes == alone.notes);
    CHECK(shared.outputs.at(0).difference.elements == alone.outputs.at(0).difference.elements);
    CHECK(cat(shared.outputs.at(0).difference) == cat(alone.outputs.at(0).difference));
  }
}

TEST_CASE("verify names the first tensor in which two models differ") {
  const Verification same = verify(parabola(1), parabola(1), {});
  CHECK(same.agrees());
  CHECK(same.inputs == std::vector<std::string>{"random", "negative", "ties", "smooth", "pixels", "large"});

  const Verification different = verify(parabola(1), parabola(1.01), {});
  REQUIRE(!different.agrees());
  REQUIRE(different.first_difference);
  CHECK(different.first_difference->tensor == "shifted");
  CHECK(different.first_difference->producer == "ADD");
  CHECK(different.outputs.at(0).difference.elements == 16);
}

TEST_CASE("an input too large to generate is refused at once") {
  Model model;
  Sketch(model).input({DType::FLOAT32, {4'000'000, 10, 5}});
  CHECK_FAILS_WITH(sample_inputs(model, model.main()), "over the limit of 33554432 elements");
}

TEST_CASE("generated indices stay within their table, through casts too") {
  Model model;
  Sketch sketch(model);
  Tensor* tokens = sketch.cast(sketch.input({DType::INT64, {200}}), DType::INT32);
  sketch.output(sketch.gather(sketch.floats(std::vector<float>(300), {3, 100}), tokens, 1));
  for (const Sample sample : {Sample::random, Sample::negative, Sample::ties, Sample::extremes}) {
    const Integers drawn = sample_inputs(model, model.main(), {sample}).at(0).integers();
    CHECK(std::ranges::min(drawn) >= 0);
    CHECK(std::ranges::max(drawn) < 100);
    CHECK(std::ranges::max(drawn) > 0);
  }
}

TEST_CASE("generated inputs may cost only what the stored shapes call for") {
  Model model;
  Sketch sketch(model);
  Tensor* multiples = sketch.int32s({2});
  sketch.output(sketch.make(Op::TILE, {sketch.input({DType::FLOAT32, {4}}), multiples}));
  CHECK(verify(model, model, {}).agrees());
  multiples->data = int32s({1}, {1 << 28}).data;
  CHECK_FAILS_WITH(verify(model, model, {}), "over the work limit of 4e+09 (--work-limit)");
  model.main().outputs()[0]->type.shape = {INT32_MAX};
  CHECK_FAILS_WITH(verify(model, model, {}), "over the work limit of 4e+09 (--work-limit)");
}

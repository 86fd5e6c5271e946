#include <cmath>

#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "support/single_op.hpp"
#include "transforms/patterns.hpp"
#include "transforms/pool_sketches.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

void random_argmax_pool(Sketch& sketch, Random& random) {
  const Shape shape{random.pick<Dim>({1, 2, 3, dynamic_dim}), random.between(1, 9), random.between(1, 9),
                    random.between(1, 5)};
  const bool same = random.coin();
  const Settings settings{{opt::padding, same ? Padding::SAME : Padding::VALID},
                          {opt::filter_height, random.between(1, same ? 11 : shape[1])},
                          {opt::filter_width, random.between(1, same ? 5 : shape[2])},
                          {opt::stride_h, random.between(1, 4)},
                          {opt::stride_w, random.between(1, 4)},
                          {opt::include_batch_in_index, random.coin()}};
  const Type type = random.type(random.pick({DType::FLOAT32, DType::INT8, DType::UINT8}), shape);
  const Tensors outputs = argmax_pool(sketch, type, settings, random.pick({DType::INT32, DType::INT64}));
  sketch.output(random.pick({outputs, outputs, {outputs[0]}, {outputs[1]}}));
}

}  // namespace

TEST_CASE("MaxPoolWithArgmax becomes at most 16 builtins with the same results") {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    RewriteTrial trial(seed, random_argmax_pool);
    const size_t rewrites = trial.apply(transforms::custom_operator_patterns());
    CAPTURE(seed, trial.reason, operator_names(trial.after.main()));
    REQUIRE(rewrites == 1);
    CHECK(trial.after.main().nodes().size() <= 16);
    CHECK(trial.difference() == 0);
  }
}

TEST_CASE("MaxPoolWithArgmax keeps infinities and NaN, also beside the padding") {
  const Dim batch = GENERATE(Dim{2}, dynamic_dim);
  RewriteTrial trial(1, [&](Sketch& sketch, Random&) {
    sketch.output(argmax_pool(sketch, {DType::FLOAT32, {batch, 5, 5, 2}}, pool_window(3, 3, 2, 2)));
  });
  REQUIRE(trial.apply(transforms::custom_operator_patterns()) == 1);
  for (const float rare : {-INFINITY, INFINITY, NAN, 1.0F}) {
    std::vector<float> values(100);
    for (float& value : values) value = trial.random.between(0, 7) == 0 ? rare : -INFINITY;
    CHECK(trial.difference({floats({2, 5, 5, 2}, values)}) == 0);
  }
}

TEST_CASE("MaxPoolWithArgmax's indices are exact past 2^24, from small tables") {
  const Shape shape{1, 515, 513, 65};
  RewriteTrial trial(1, [&](Sketch& sketch, Random&) {
    sketch.output(argmax_pool(sketch, {DType::UINT8, shape}, pool_window(2, 2, 32, 32))[1]);
  });
  REQUIRE(trial.apply(transforms::custom_operator_patterns()) == 1);
  std::vector<uint8_t> values(shape.elements());
  constexpr Dim far_corner = (Dim{513} * 513 + 512) * 65 + 64;
  static_assert(far_corner > 1 << 24);
  values[far_corner] = 1;
  const std::vector<Array> inputs{Array::of(shape, std::move(values))};
  CHECK(runtime::Interpreter(trial.after).run(inputs)[0].integers().back() == far_corner);
  CHECK(trial.difference(inputs) == 0);
  for (const Tensor& tensor : trial.after.main().tensors()) CHECK(tensor.data.size() < 5000);
}

TEST_CASE("MaxPoolWithArgmax on an image of unknown size stays, and says why") {
  RewriteTrial trial(1, [](Sketch& sketch, Random&) {
    sketch.output(argmax_pool(sketch, {DType::FLOAT32, {1, dynamic_dim, 4, 2}}, pool_window(2, 2, 2, 2)));
  });
  CHECK(trial.apply(transforms::custom_operator_patterns()) == 0);
  CHECK(trial.reason.find("[1,-1,4,2]") != std::string::npos);
  CHECK(operator_names(trial.after.main()) == "MaxPoolWithArgmax");
}

#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "support/single_op.hpp"
#include "transforms/patterns.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

void random_transpose_conv_bias(Sketch& sketch, Random& random) {
  const auto length = [&](Dim most) { return random.between(0, 7) == 0 ? dynamic_dim : random.between(1, most); };
  const Shape shape{length(2), length(7), length(7), random.between(1, 4)};
  const Shape filter{random.between(1, 4), random.between(1, 5), random.between(1, 5), shape[3]};
  const auto parameter = [&](const Shape& sizes) {
    if (random.coin()) return sketch.constant(random.array({DType::FLOAT32, sizes}));
    return sketch.make(Op::DEQUANTIZE, {sketch.input({DType::INT8, sizes, random.type(DType::INT8, {}).quant})}, {},
                       DType::FLOAT32);
  };
  const Options options("TransposeConvBiasOptions", {{opt::padding, random.pick({Padding::SAME, Padding::VALID})},
                                                     {opt::stride_h, random.between(1, 4)},
                                                     {opt::stride_w, random.between(1, 4)}});
  const Tensors inputs{sketch.input({DType::FLOAT32, shape}), parameter(filter), parameter({filter[0]})};
  sketch.output(sketch.custom("Convolution2DTransposeBias", options, inputs, {{}}));
}

}  // namespace

TEST_CASE("Convolution2DTransposeBias becomes one TRANSPOSE_CONV with the same results") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    RewriteTrial trial(seed, random_transpose_conv_bias);
    const size_t rewrites = trial.apply(transforms::custom_operator_patterns());
    CAPTURE(seed, trial.reason, operator_names(trial.after.main()));
    REQUIRE(rewrites == 1);
    if (trial.before.main().inputs()[0]->is_static())
      CHECK(trial.after.main().nodes().size() == trial.before.main().nodes().size());
    CHECK(trial.difference() < 1e-3);
  }
}

TEST_CASE("Convolution2DTransposeBias with SAME padding can be shorter than input times stride") {
  const Options options("TransposeConvBiasOptions",
                        {{opt::padding, Padding::SAME}, {opt::stride_h, 1}, {opt::stride_w, 2}});
  const Array result = SingleOp("Convolution2DTransposeBias", options)
                           .input(floats({1, 1, 3, 1}, {1, 10, 100}))
                           .constant(floats({1, 1, 3, 1}, {1, 2, 3}))
                           .constant(floats({1}, {0.5}))
                           .run();
  CHECK(result.reals() == Reals{2.5, 13.5, 20.5, 130.5, 200.5});
}

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

SingleOp sliding(Op op, Padding padding, Settings more = {}) {
  more.insert(more.begin(), {{opt::padding, padding}, {opt::stride_h, 1}, {opt::stride_w, 1}});
  return SingleOp(op, more);
}

Array blank(const Shape& shape) { return floats(shape, std::vector<float>(shape.elements())); }

}  // namespace

TEST_CASE("CONV_2D pads at the end, and keeps groups apart") {
  const Array result = sliding(Op::CONV_2D, Padding::SAME, {{opt::fused_activation_function, Activation::RELU}})
                           .input(floats({1, 1, 3, 2}, {1, 10, 2, 20, 3, 30}))
                           .constant(floats({2, 1, 2, 1}, {1, 2, -1, 1}))
                           .constant(floats({2}, {0.5, 0}))
                           .run();
  CHECK(result == floats({1, 1, 3, 2}, {5.5, 10, 8.5, 10, 3.5, 0}));
}

TEST_CASE("DEPTHWISE_CONV_2D takes its multiplier from the shapes") {
  const Array result = sliding(Op::DEPTHWISE_CONV_2D, Padding::VALID, {{opt::dilation_w_factor, 2}})
                           .input(floats({1, 1, 3, 2}, {1, 10, 2, 20, 3, 30}))
                           .constant(floats({1, 1, 2, 4}, {1, 0, 1, 0, 0, 1, 1, -1}))
                           .run();
  CHECK(result == floats({1, 1, 1, 4}, {1, 3, 40, -30}));
}

TEST_CASE("FULLY_CONNECTED flattens its input unless told to keep the rank") {
  const auto dense = [](bool keeps_rank) {
    return SingleOp(Op::FULLY_CONNECTED, {{opt::keep_num_dims, keeps_rank}})
        .input(floats({1, 2, 2}, {1, 2, 3, 4}))
        .constant(floats({1, 2}, {10, 1}))
        .omitted()
        .run();
  };
  CHECK(dense(false) == floats({2, 1}, {12, 34}));
  CHECK(dense(true) == floats({1, 2, 1}, {12, 34}));
}

TEST_CASE("convolutions round twice and FULLY_CONNECTED once, unless the rounding mode says otherwise") {
  // The sums are 5, -6 and -7, and a quarter of each is added to the zero point 100.
  const auto quarters = [](Op op, kernels::Rounding rounding) {
    const bool is_dense = op == Op::FULLY_CONNECTED;
    return (is_dense ? SingleOp(op) : sliding(op, Padding::VALID))
        .input(quantized(DType::UINT8, {1, 1, 3, 1}, 0.5, 10, {15, 4, 3}))
        .constant(quantized(DType::UINT8, Shape(is_dense ? 2 : 4, 1), 0.5, 200, {201}))
        .output(DType::UINT8, Quantization::per_tensor(1, 100))
        .run({.rounding = rounding})
        .integers();
  };
  CHECK(quarters(Op::CONV_2D, kernels::Rounding::away_from_zero) == Integers{102, 98, 98});
  CHECK(quarters(Op::DEPTHWISE_CONV_2D, kernels::Rounding::away_from_zero) == Integers{102, 98, 98});
  CHECK(quarters(Op::FULLY_CONNECTED, kernels::Rounding::away_from_zero) == Integers{101, 98, 98});
  for (const Op op : {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED}) {
    CHECK(quarters(op, kernels::Rounding::upward) == Integers{102, 99, 99});
    CHECK(quarters(op, kernels::Rounding::single) == Integers{101, 99, 98});
  }
}

TEST_CASE("each channel of an int8 filter has its own scale") {
  const auto convolve = [](const Quantization& quant) {
    return sliding(Op::CONV_2D, Padding::VALID)
        .input(quantized(DType::INT8, {1, 1, 1, 1}, 1, -3, {5}))
        .constant(Array::of_integers({DType::INT8, {2, 1, 1, 1}, quant}, {3, -2}))
        .constant(int32s({2}, {8, 0}))
        .output(DType::INT8, Quantization::per_tensor(2, 1))
        .run()
        .integers();
  };
  CHECK(convolve({{0.25, 4}, {0, 0}, 0}) == Integers{5, -31});
  CHECK_FAILS_WITH(convolve({{0.25, 4}, {0, 1}, 0}), "zero point 1");
  CHECK_FAILS_WITH(convolve({{0.25, -4}, {0, 0}, 0}), "scale -4");
  CHECK_FAILS_WITH(convolve({{0.25, 4}, {0, 0}, 3}), "along axis 3");
}

TEST_CASE("computed weights give what constant ones give") {
  Random random(1);
  for (const DType dtype : {DType::FLOAT32, DType::UINT8}) {
    const Array input = random.array(random.type(dtype, {2, 5, 6, 3}));
    const Array filter = random.array(random.type(dtype, {9, 3, 2, 3}));
    const Array bias = random.array({dtype == DType::UINT8 ? DType::INT32 : dtype, {9}});
    const Array want = sliding(Op::CONV_2D, Padding::SAME).input(input).constant(filter).constant(bias).run();
    CHECK(sliding(Op::CONV_2D, Padding::SAME).input(input).input(filter).constant(bias).run() == want);
    CHECK(sliding(Op::CONV_2D, Padding::SAME).input(input).constant(filter).input(bias).run() == want);
  }
}

TEST_CASE("operands that do not fit a convolution are named") {
  const auto run = [](Op op, const Shape& filter, const Array& bias) {
    return sliding(op, Padding::SAME).input(blank({1, 2, 2, 4})).constant(blank(filter)).constant(bias).run();
  };
  CHECK_FAILS_WITH(run(Op::CONV_2D, {2, 1, 1, 3}, blank({2})), "takes 3 channels");
  CHECK_FAILS_WITH(run(Op::CONV_2D, {3, 1, 1, 2}, blank({3})), "2 groups");
  CHECK_FAILS_WITH(run(Op::CONV_2D, {2, 4}, blank({2})), "expected rank 4");
  CHECK_FAILS_WITH(run(Op::CONV_2D, {2, 1, 1, 4}, blank({3})), "expected 2 elements");
  CHECK_FAILS_WITH(run(Op::CONV_2D, {1, 1, 1, 4}, int32s({1}, {0})), "the bias is int32");
  CHECK_FAILS_WITH(run(Op::DEPTHWISE_CONV_2D, {1, 1, 1, 6}, blank({6})), "not a multiple");
  CHECK_FAILS_WITH(run(Op::DEPTHWISE_CONV_2D, {2, 1, 1, 4}, blank({4})), "first dimension");
  CHECK_FAILS_WITH(SingleOp(Op::FULLY_CONNECTED).input(blank({2, 5})).constant(blank({1, 4})).run(), "rows of 4");
}

TEST_CASE("the features of a convolution raise its version") {
  const auto version = [](SingleOp op, const Shape& filter) {
    return ops::version_for(op.input(blank({1, 4, 4, 2})).constant(blank(filter)).node());
  };
  CHECK(version(sliding(Op::CONV_2D, Padding::SAME), {2, 1, 1, 2}) == 1);
  CHECK(version(sliding(Op::CONV_2D, Padding::SAME), {2, 1, 1, 1}) == 6);
  CHECK(version(sliding(Op::DEPTHWISE_CONV_2D, Padding::SAME, {{opt::dilation_h_factor, 2}}), {1, 2, 2, 2}) == 2);
  CHECK(version(SingleOp(Op::FULLY_CONNECTED), {3, 2}) == 6);
}

TEST_CASE("quantised DEPTHWISE_CONV_2D rounds in each mode, with stride, dilation, multiplier, bias and clamp") {
  // The windows hold (1, 2) and (2, -4). The weights (1, 2) give 5 and -6; (10, -20) and a bias of 18 give -12 and 118.
  // The activation keeps results within 8 steps of the zero point.
  const auto steps = [](const Array& filter, runtime::RunSettings settings) {
    const DType dtype = filter.type.dtype;
    return SingleOp(Op::DEPTHWISE_CONV_2D, {{opt::padding, Padding::VALID},
                                            {opt::stride_h, 1},
                                            {opt::stride_w, 2},
                                            {opt::dilation_w_factor, 2},
                                            {opt::fused_activation_function, Activation::RELU_N1_TO_1}})
        .input(quantized(dtype, {1, 1, 5, 1}, 0.125, 10, {11, 99, 12, 99, 6}))
        .constant(filter)
        .constant(int32s({2}, {0, 18}))
        .output(dtype, Quantization::per_tensor(0.125, 50))
        .run(settings)
        .integers();
  };
  const Array quarters = quantized(DType::UINT8, {1, 1, 2, 2}, 0.25, 100, {101, 110, 102, 80});
  const Array quarters_and_eighths =
      Array::of_integers({DType::INT8, {1, 1, 2, 2}, {{0.25, 0.125}, {0, 0}, 3}}, {1, 10, 2, -20});
  using enum kernels::Rounding;
  for (const kernels::Isa isa : {kernels::Isa::scalar, kernels::best_isa()}) {
    CHECK(steps(quarters, {isa, away_from_zero}) == Integers{52, 47, 48, 58});
    CHECK(steps(quarters, {isa, upward}) == Integers{52, 47, 49, 58});
    CHECK(steps(quarters, {isa, single}) == Integers{51, 47, 49, 58});
    CHECK(steps(quarters_and_eighths, {isa, away_from_zero}) == Integers{52, 48, 48, 58});
    CHECK(steps(quarters_and_eighths, {isa, upward}) == Integers{52, 49, 49, 58});
    CHECK(steps(quarters_and_eighths, {isa, single}) == Integers{51, 49, 49, 58});
  }
}

TEST_CASE("TRANSPOSE_CONV adds overlapping windows, and leaves the bias between distant ones") {
  const auto spread = [](Padding padding, int stride, int width) {
    return SingleOp(Op::TRANSPOSE_CONV, {{opt::padding, padding}, {opt::stride_h, 1}, {opt::stride_w, stride}})
        .constant(int32s({4}, {1, 1, width, 1}))
        .constant(floats({1, 1, 3, 1}, {1, 2, 3}))
        .input(floats({1, 1, 2, 1}, {10, 100}))
        .constant(floats({1}, {1}))
        .run();
  };
  CHECK(spread(Padding::VALID, 2, 5) == floats({1, 1, 5, 1}, {11, 21, 131, 201, 301}));
  CHECK(spread(Padding::SAME, 2, 4) == floats({1, 1, 4, 1}, {11, 21, 131, 201}));
  CHECK(spread(Padding::SAME, 2, 3) == floats({1, 1, 3, 1}, {21, 131, 201}));
  CHECK(spread(Padding::VALID, 4, 7) == floats({1, 1, 7, 1}, {11, 21, 31, 1, 101, 201, 301}));
  CHECK_FAILS_WITH(spread(Padding::SAME, 2, 9), "but an output of");
  CHECK_FAILS_WITH(spread(Padding::SAME, 2, -1), "the output shape is");
}

TEST_CASE("TRANSPOSE_CONV, and int16 with 32-bit sums, follow the rounding mode") {
  const auto quarters = [](DType dtype, kernels::Rounding rounding) {
    return sliding(Op::TRANSPOSE_CONV, Padding::VALID)
        .constant(int32s({4}, {1, 1, 3, 1}))
        .constant(quantized(DType::INT8, {1, 1, 1, 1}, 0.5, 0, {1}))
        .input(quantized(dtype, {1, 1, 3, 1}, 0.5, 0, {4, -7, -8}))
        .constant(int32s({1}, {1}))
        .output(dtype, Quantization::per_tensor(1, 0))
        .run({.rounding = rounding})
        .integers();
  };
  for (const DType dtype : {DType::INT8, DType::INT16}) {
    CHECK(quarters(dtype, kernels::Rounding::away_from_zero) == Integers{2, -2, -2});
    CHECK(quarters(dtype, kernels::Rounding::upward) == Integers{2, -1, -1});
    CHECK(quarters(dtype, kernels::Rounding::single) == Integers{1, -1, -2});
  }
}

TEST_CASE("int16 sums may pass 32 bits") {
  const Array result = SingleOp(Op::FULLY_CONNECTED)
                           .input(quantized(DType::INT16, {1, 1024}, 1, 0, Integers(1024, -32768)))
                           .constant(quantized(DType::INT8, {1, 1024}, 1, 0, Integers(1024, -128)))
                           .output(DType::INT16, Quantization::per_tensor(1 << 20, 0))
                           .run();
  CHECK(result.integers() == Integers{4096});
}

TEST_CASE("float rows that meet int8 weights are quantised one by one") {
  const auto dense = [](bool asymmetric, const std::vector<float>& values) {
    return SingleOp(Op::FULLY_CONNECTED, {{opt::asymmetric_quantize_inputs, asymmetric}})
        .input(floats({3, 2}, values))
        .constant(quantized(DType::INT8, {1, 2}, 0.5, 0, {2, 20}))
        .constant(floats({1}, {0.25}))
        .run();
  };
  // Either way the first row has steps of 1, and the second steps of 2.
  CHECK(dense(false, {127, 1.5, -254, 2.75, 0, 0}) == floats({3, 1}, {147.25, -233.75, 0.25}));
  CHECK(dense(true, {255, 1.25, 500, -10, 0, 0}) == floats({3, 1}, {265.25, 400.25, 0.25}));
  // Halves are rounded before the zero point, here 127, is added.
  CHECK(dense(true, {-255, -1.5, 0, 0, 0, 0}) == floats({3, 1}, {-274.75, 0.25, 0.25}));
}

TEST_CASE("CONV_3D pads in depth") {
  const Array result = sliding(Op::CONV_3D, Padding::SAME, {{opt::stride_d, 1}})
                           .input(floats({1, 2, 1, 2, 1}, {1, 2, 3, 4}))
                           .constant(floats({2, 1, 2, 1, 1}, {1, 10, 100, 1000}))
                           .run();
  CHECK(result == floats({1, 2, 1, 2, 1}, {4321, 402, 43, 4}));
}

TEST_CASE("BATCH_MATMUL broadcasts batches and takes adjoints") {
  const auto multiply = [](const Array& left, const Array& right, const Settings& settings = {}) {
    return SingleOp(Op::BATCH_MATMUL, settings).input(left).input(right).run();
  };
  const Array square = floats({2, 2}, {1, 2, 3, 4}), pair = floats({2, 2, 1}, {1, 10, 100, 1000});
  CHECK(multiply(square, pair) == floats({2, 2, 1}, {21, 43, 2100, 4300}));
  CHECK(multiply(square, pair, {{opt::adj_x, true}}) == floats({2, 2, 1}, {31, 42, 3100, 4200}));
  CHECK(multiply(pair, square, {{opt::adj_x, true}, {opt::adj_y, true}}) == floats({2, 1, 2}, {21, 43, 2100, 4300}));
  CHECK(multiply(blank({2, 0}), blank({0, 3})) == blank({2, 3}));
  CHECK_FAILS_WITH(multiply(pair, square), "the inner dimensions 1 and 2 differ");
  CHECK_FAILS_WITH(multiply(blank({2}), square), "ranks of at least 2");
}

TEST_CASE("uint8 scales are multiplied as doubles") {
  constexpr float scale = 0.023528477177023888F;
  const Array result = sliding(Op::CONV_2D, Padding::VALID)
                           .input(quantized(DType::UINT8, {1, 1, 1, 1}, scale, 0, {1}))
                           .constant(quantized(DType::UINT8, {1, 1, 1, 1}, 0.0034052450209856033F, 0, {1}))
                           .constant(int32s({1}, {37147}))
                           .run();
  CHECK(result.integers() == Integers{126});
}

TEST_CASE("dynamic-range inputs just below a half round up, except after the last group of eight") {
  constexpr float near_half = 0.49999997F;
  const Array result = sliding(Op::CONV_2D, Padding::VALID)
                           .input(floats({1, 1, 10, 1}, {127, near_half, -near_half, 2.5, 0, 0, 0, 0, near_half, 0.5}))
                           .constant(quantized(DType::INT8, {1, 1, 1, 1}, 1, 0, {1}))
                           .run();
  CHECK(result == floats({1, 1, 10, 1}, {127, 1, -1, 3, 0, 0, 0, 0, 0, 1}));
}

TEST_CASE("a FULLY_CONNECTED with a quant_spec is not run as an ordinary one") {
  SingleOp dense(Op::FULLY_CONNECTED);
  dense.input(floats({1, 1}, {1})).constant(floats({1, 1}, {1}));
  dense.node().options.set({opt::quant_spec, Integers{1}});
  CHECK_FAILS_WITH(dense.run(), "quant_spec");
  CHECK_FAILS_WITH(ops::check_node(dense.node()), "quant_spec");
}

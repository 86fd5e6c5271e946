#include "ops/operators.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

SingleOp sliding(Op op, Padding padding, Settings more = {}) {
  more.insert(more.begin(), {{"padding", padding}, {"stride_h", 1}, {"stride_w", 1}});
  return SingleOp(op, more);
}

Array blank(Shape shape) { return floats(shape, std::vector<float>(shape.elements())); }

}  // namespace

TEST_CASE("CONV_2D pads at the end, and keeps groups apart") {
  const Array result = sliding(Op::CONV_2D, Padding::SAME, {{"fused_activation_function", Activation::RELU}})
                           .input(floats({1, 1, 3, 2}, {1, 10, 2, 20, 3, 30}))
                           .constant(floats({2, 1, 2, 1}, {1, 2, -1, 1}))
                           .constant(floats({2}, {0.5, 0}))
                           .run();
  CHECK(result == floats({1, 1, 3, 2}, {5.5, 10, 8.5, 10, 3.5, 0}));
}

TEST_CASE("DEPTHWISE_CONV_2D takes its multiplier from the shapes") {
  const Array result = sliding(Op::DEPTHWISE_CONV_2D, Padding::VALID, {{"dilation_w_factor", 2}})
                           .input(floats({1, 1, 3, 2}, {1, 10, 2, 20, 3, 30}))
                           .constant(floats({1, 1, 2, 4}, {1, 0, 1, 0, 0, 1, 1, -1}))
                           .run();
  CHECK(result == floats({1, 1, 1, 4}, {1, 3, 40, -30}));
}

TEST_CASE("FULLY_CONNECTED flattens its input unless told to keep the rank") {
  const auto dense = [](bool keeps_rank) {
    return SingleOp(Op::FULLY_CONNECTED, {{"keep_num_dims", keeps_rank}})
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
  CHECK_FAILS_WITH(run(Op::DEPTHWISE_CONV_2D, {1, 1, 1, 6}, blank({6})), "no multiple");
  CHECK_FAILS_WITH(run(Op::DEPTHWISE_CONV_2D, {2, 1, 1, 4}, blank({4})), "first dimension");
  CHECK_FAILS_WITH(SingleOp(Op::FULLY_CONNECTED).input(blank({2, 5})).constant(blank({1, 4})).run(), "rows of 4");
}

TEST_CASE("the features of a convolution raise its version") {
  const auto version = [](SingleOp op, const Shape& filter) {
    return ops::version_for(op.input(blank({1, 4, 4, 2})).constant(blank(filter)).node());
  };
  CHECK(version(sliding(Op::CONV_2D, Padding::SAME), {2, 1, 1, 2}) == 1);
  CHECK(version(sliding(Op::CONV_2D, Padding::SAME), {2, 1, 1, 1}) == 6);
  CHECK(version(sliding(Op::DEPTHWISE_CONV_2D, Padding::SAME, {{"dilation_h_factor", 2}}), {1, 2, 2, 2}) == 2);
  CHECK(version(SingleOp(Op::FULLY_CONNECTED), {3, 2}) == 6);
}

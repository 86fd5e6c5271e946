#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Array pool_in_pairs(Op op, const Array& input, Activation activation = Activation::NONE, int width = 2) {
  const Settings settings{
      {opt::padding, Padding::SAME}, {opt::stride_h, 1},         {opt::stride_w, 2},
      {opt::filter_height, 1},       {opt::filter_width, width}, {opt::fused_activation_function, activation}};
  return SingleOp(op, settings).input(input).run();
}

}  // namespace

TEST_CASE("pooling leaves the padding out") {
  const Array input = floats({1, 1, 3, 1}, {-1, -2, -7});
  CHECK(pool_in_pairs(Op::MAX_POOL_2D, input) == floats({1, 1, 2, 1}, {-1, -7}));
  CHECK(pool_in_pairs(Op::AVERAGE_POOL_2D, input) == floats({1, 1, 2, 1}, {-1.5, -7}));
  CHECK(pool_in_pairs(Op::MAX_POOL_2D, input, Activation::NONE, INT32_MAX) == floats({1, 1, 2, 1}, {-1, -1}));
  CHECK_FAILS_WITH(pool_in_pairs(Op::MAX_POOL_2D, input, Activation::NONE, 0), "window size is 0");
}

TEST_CASE("quantised pooling rounds away from zero and clamps in stored values") {
  const Array input = quantized(DType::INT8, {1, 1, 5, 1}, 0.5, -10, {-1, -2, -90, -80, 70});
  CHECK(pool_in_pairs(Op::AVERAGE_POOL_2D, input).integers() == Integers{-2, -85, 70});
  CHECK(pool_in_pairs(Op::MAX_POOL_2D, input, Activation::RELU6).integers() == Integers{-1, -10, 2});
}

TEST_CASE("L2_POOL_2D does not count padding") {
  CHECK(pool_in_pairs(Op::L2_POOL_2D, floats({1, 1, 3, 1}, {1, -7, -3})) == floats({1, 1, 2, 1}, {5, 3}));
}

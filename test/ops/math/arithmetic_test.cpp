#include <cfloat>

#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("ADD broadcasts both operands and applies its activation") {
  const Array sum = SingleOp(Op::ADD, {{"fused_activation_function", Activation::RELU6}})
                        .input(floats({2, 1}, {-2, 4}))
                        .input(floats({3}, {1, 2.5, 3}))
                        .run();
  CHECK(sum == floats({2, 3}, {0, 0.5, 1, 5, 6, 6}));
  CHECK_FAILS_WITH(SingleOp(Op::ADD).input(floats({2}, {1, 2})).input(floats({3}, {1, 2, 3})).run(), "broadcast");
}

TEST_CASE("quantised ADD rounds halves away from zero and saturates") {
  const Array sum = SingleOp(Op::ADD)
                        .input(quantized(DType::INT8, {3}, 0.5, 1, {2, 0, 127}))
                        .input(quantized(DType::INT8, {3}, 1, 0, {1, -1, 127}))
                        .output(DType::INT8, Quantization::per_tensor(1, 10))
                        .run();
  CHECK(sum.integers() == Integers{12, 8, 127});
}

TEST_CASE("integer MUL wraps around") {
  CHECK(SingleOp(Op::MUL).input(int32s({2}, {65536, -3})).input(int32s({}, {65536})).run().integers() ==
        Integers{0, -196608});
}

TEST_CASE("ARG_MAX and ARG_MIN take the first of equals") {
  const auto search = [](Op op, int32_t axis) {
    return SingleOp(op)
        .input(floats({2, 3}, {1, 5, 5, 1, 0, 7}))
        .constant(int32s({}, {axis}))
        .output(DType::INT64)
        .run();
  };
  CHECK(search(Op::ARG_MAX, -1).integers() == Integers{1, 2});
  CHECK(search(Op::ARG_MIN, 0).integers() == Integers{0, 1, 0});
  CHECK_FAILS_WITH(search(Op::ARG_MAX, 2), "axis 2 is out of range");
}

TEST_CASE("CAST cuts floats towards zero and wraps integers") {
  CHECK(SingleOp(Op::CAST).input(floats({3}, {-1.9, 2.9, FLT_MAX})).output(DType::INT32).run().integers() ==
        Integers{-1, 2, INT32_MAX});
  CHECK(SingleOp(Op::CAST).input(int32s({2}, {257, -1})).output(DType::UINT8).run().integers() == Integers{1, 255});
  CHECK(SingleOp(Op::CAST).input(floats({2}, {0, 0.25})).output(DType::BOOL).run().integers() == Integers{0, 1});
}

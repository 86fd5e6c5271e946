#include <cfloat>
#include <cmath>

#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("ADD broadcasts both operands and applies its activation") {
  const Array sum = SingleOp(Op::ADD, {{opt::fused_activation_function, Activation::RELU6}})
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

namespace {

Array combine(Op op, const Array& a, const Array& b) { return SingleOp(op).input(a).input(b).run(); }

}  // namespace

TEST_CASE("quantised arithmetic follows the real numbers") {
  const auto run = [](Op op) {
    return SingleOp(op)
        .input(quantized(DType::INT8, {3}, 0.5, 2, {14, -4, 2}))  // 6, -3, 0
        .input(quantized(DType::INT8, {}, 0.25, -1, {7}))         // 2
        .output(DType::INT8, Quantization::per_tensor(0.25, 10))
        .run()
        .integers();
  };
  CHECK(run(Op::SUB) == Integers{26, -10, 2});
  CHECK(run(Op::MUL) == Integers{58, -14, 10});
  CHECK(run(Op::DIV) == Integers{22, 4, 10});
  CHECK(run(Op::SQUARED_DIFFERENCE) == Integers{74, 110, 26});
  CHECK(run(Op::PRELU) == Integers{34, -14, 10});
}

TEST_CASE("integer division rounds each its own way, and wraps where it overflows") {
  const Array a = int32s({5}, {7, -7, 7, -7, INT32_MIN});
  const Array b = int32s({5}, {2, 2, -2, -2, -1});
  CHECK(combine(Op::DIV, a, b).integers() == Integers{3, -3, -3, 3, INT32_MIN});
  CHECK(combine(Op::FLOOR_DIV, a, b).integers() == Integers{3, -4, -4, 3, INT32_MIN});
  CHECK(combine(Op::FLOOR_MOD, a, b).integers() == Integers{1, 1, -1, -1, 0});
  CHECK(combine(Op::FLOOR_MOD, floats({2}, {-1, 5.5}), floats({}, {4})) == floats({2}, {3, 1.5}));
}

TEST_CASE("integer arithmetic without a result is an error") {
  for (const Op op : {Op::DIV, Op::FLOOR_DIV, Op::FLOOR_MOD})
    CHECK_FAILS_WITH(combine(op, int32s({}, {1}), int32s({2}, {1, 0})), "division by zero");
  const Array zero = quantized(DType::UINT8, {}, 1, 9, {9});
  CHECK_FAILS_WITH(combine(Op::DIV, zero, zero), "division by zero");
  CHECK_FAILS_WITH(combine(Op::POW, int32s({}, {2}), int32s({}, {-1})), "negative power");
}

TEST_CASE("POW wraps and RIGHT_SHIFT limits its distance") {
  CHECK(combine(Op::POW, int32s({3}, {-3, 0, 2}), int32s({3}, {3, 0, INT32_MAX})).integers() == Integers{-27, 1, 0});
  CHECK(combine(Op::RIGHT_SHIFT, int32s({}, {-8}), int32s({3}, {-1, 2, 99})).integers() == Integers{-8, -2, -1});
}

TEST_CASE("NaN is unequal to everything, and neither less nor greater") {
  const auto compare = [](Op op) {
    return SingleOp(op).input(floats({4}, {1, 2, 3, NAN})).input(floats({}, {2})).output(DType::BOOL).run().integers();
  };
  CHECK(compare(Op::EQUAL) == Integers{0, 1, 0, 0});
  CHECK(compare(Op::NOT_EQUAL) == Integers{1, 0, 1, 1});
  CHECK(compare(Op::LESS) == Integers{1, 0, 0, 0});
  CHECK(compare(Op::LESS_EQUAL) == Integers{1, 1, 0, 0});
  CHECK(compare(Op::GREATER) == Integers{0, 0, 1, 0});
  CHECK(compare(Op::GREATER_EQUAL) == Integers{0, 1, 1, 0});
}

TEST_CASE("a short condition picks rows for SELECT and columns for SELECT_V2") {
  const auto choose = [](Op op, const Array& flags) {
    const Array condition = SingleOp(Op::CAST).input(flags).output(DType::BOOL).run();
    return SingleOp(op).input(condition).input(int32s({2, 2}, {1, 2, 3, 4})).input(int32s({2, 2}, {5, 6, 7, 8})).run();
  };
  CHECK(choose(Op::SELECT, int32s({2}, {1, 0})).integers() == Integers{1, 2, 7, 8});
  CHECK(choose(Op::SELECT_V2, int32s({2}, {1, 0})).integers() == Integers{1, 6, 3, 8});
  CHECK_FAILS_WITH(choose(Op::SELECT, int32s({3}, {1, 0, 1})), "does not match");
}

#include <cmath>

#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Array reduce_over(Op op, const Array& input, const std::vector<int32_t>& axes, bool keep_dims = false) {
  return SingleOp(op, {{opt::keep_dims, keep_dims}}).input(input).constant(int32s({std::ssize(axes)}, axes)).run();
}

}  // namespace

TEST_CASE("reductions take negative, repeated and no axes") {
  const Array x = floats({2, 3}, {1, 2, 3, 4, 5, 9});
  CHECK(reduce_over(Op::SUM, x, {1, -1}) == floats({2}, {6, 18}));
  CHECK(reduce_over(Op::MEAN, x, {0}, true) == floats({1, 3}, {2.5, 3.5, 6}));
  CHECK(reduce_over(Op::REDUCE_PROD, x, {0, 1}) == floats({}, {1080}));
  CHECK(reduce_over(Op::REDUCE_MAX, x, {1}) == floats({2}, {3, 9}));
  CHECK(reduce_over(Op::REDUCE_MIN, x, {}) == x);
  CHECK_FAILS_WITH(reduce_over(Op::SUM, x, {2}), "axis 2 is out of range");
}

TEST_CASE("reducing an empty axis gives the neutral value") {
  const Array none = int32s({2, 0}, {});
  CHECK(reduce_over(Op::SUM, none, {1}).integers() == Integers{0, 0});
  CHECK(reduce_over(Op::MEAN, none, {1}).integers() == Integers{0, 0});
  CHECK(reduce_over(Op::REDUCE_PROD, none, {1}).integers() == Integers{1, 1});
  CHECK(reduce_over(Op::REDUCE_MAX, none, {1}).integers() == Integers{INT32_MIN, INT32_MIN});
}

TEST_CASE("an integer MEAN does not overflow on the way") {
  CHECK(reduce_over(Op::MEAN, int32s({2}, {INT32_MAX, INT32_MAX - 2}), {0}).integers() == Integers{INT32_MAX - 1});
}

TEST_CASE("quantised reductions count from the zero point, and saturate") {
  const Array x = quantized(DType::INT8, {2, 2}, 0.5, 4, {-2, 2, 104, 124});  // -3, -1; 50, 60
  CHECK(reduce_over(Op::SUM, x, {1}).integers() == Integers{-4, 127});
  CHECK(reduce_over(Op::MEAN, x, {1}).integers() == Integers{0, 114});
  CHECK(reduce_over(Op::REDUCE_MIN, x, {1}).integers() == Integers{-2, 104});
}

TEST_CASE("CUMSUM runs either way, with or without the element itself") {
  const auto run = [](bool exclusive, bool reverse) {
    return SingleOp(Op::CUMSUM, {{opt::exclusive, exclusive}, {opt::reverse, reverse}})
        .input(int32s({3}, {1, 2, 4}))
        .constant(int32s({}, {0}))
        .run()
        .integers();
  };
  CHECK(run(false, false) == Integers{1, 3, 7});
  CHECK(run(true, false) == Integers{0, 1, 3});
  CHECK(run(false, true) == Integers{7, 6, 4});
  CHECK(run(true, true) == Integers{6, 4, 0});
}

TEST_CASE("SEGMENT_SUM and ADD_N add rows, and check them") {
  const Array x = int32s({3}, {1, 2, 4});
  const auto by = [&](const Array& segments) { return SingleOp(Op::SEGMENT_SUM).input(x).constant(segments).run(); };
  CHECK(by(int32s({3}, {0, 0, 2})).integers() == Integers{3, 0, 4});
  CHECK_FAILS_WITH(by(int32s({3}, {0, 5, 1})), "negative or unsorted");
  CHECK_FAILS_WITH(by(int32s({2}, {0, 1})), "one entry for each row");
  CHECK(SingleOp(Op::ADD_N).input(x).input(x).input(x).run().integers() == Integers{3, 6, 12});
  CHECK_FAILS_WITH(SingleOp(Op::ADD_N).input(x).input(int32s({1}, {1})).run(), "input 1 has shape");
}

TEST_CASE("TOPK_V2 puts the earlier of equals first, and NaN last") {
  const auto top = [](int32_t k) {
    return SingleOp(Op::TOPK_V2)
        .input(floats({5}, {NAN, 2, 7, 2, -1}))
        .constant(int32s({}, {k}))
        .output(DType::FLOAT32)
        .output(DType::INT32)
        .run_all();
  };
  CHECK(top(2).at(0) == floats({2}, {7, 2}));
  CHECK(top(5).at(1).integers() == Integers{2, 1, 3, 4, 0});
  CHECK_FAILS_WITH(top(6), "k is 6");
}

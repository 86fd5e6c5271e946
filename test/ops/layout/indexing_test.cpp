#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("GATHER picks along an axis, for each batch if asked") {
  const Array data = int32s({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(SingleOp(Op::GATHER, {{opt::axis, 1}}).input(data).input(int32s({2}, {2, 0})).run() ==
        int32s({2, 2}, {3, 1, 6, 4}));
  CHECK(SingleOp(Op::GATHER, {{opt::axis, 1}, {opt::batch_dims, 1}}).input(data).input(int32s({2}, {2, 0})).run() ==
        int32s({2}, {3, 4}));
  CHECK_FAILS_WITH(SingleOp(Op::GATHER).input(data).input(int32s({}, {2})).run(), "index 2 is outside");
}

TEST_CASE("SCATTER_ND sums updates that meet") {
  const auto scatter = [](const Array& indices) {
    return SingleOp(Op::SCATTER_ND).input(indices).input(floats({3}, {1, 2, 4})).constant(int32s({1}, {4})).run();
  };
  CHECK(scatter(int32s({3, 1}, {3, 0, 3})) == floats({4}, {2, 0, 0, 5}));
  CHECK_FAILS_WITH(scatter(int32s({3, 1}, {3, -1, 3})), "index -1 is outside");
}

TEST_CASE("RESHAPE works out one open dimension, from a constant or a computed shape") {
  const Array data = int32s({6}, {1, 2, 3, 4, 5, 6});
  CHECK(SingleOp(Op::RESHAPE).input(data).constant(int32s({2}, {-1, 2})).run().type.shape == Shape{3, 2});
  CHECK(SingleOp(Op::RESHAPE).input(data).input(int32s({2}, {2, -1})).run() == int32s({2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK_FAILS_WITH(SingleOp(Op::RESHAPE).input(data).input(int32s({2}, {4, -1})).run(), "[6] cannot become [4,-1]");
}

TEST_CASE("RANGE stops before its limit, and SHAPE lists the dimensions") {
  const auto range = [](int32_t start, int32_t limit, int32_t delta) {
    return SingleOp(Op::RANGE).input(int32s({}, {start})).input(int32s({}, {limit})).input(int32s({}, {delta})).run();
  };
  CHECK(range(7, 0, -3).integers() == Integers{7, 4, 1});
  CHECK(range(2, 2, 1).integers().empty());
  CHECK_FAILS_WITH(range(0, 4, 0), "cannot step");
  CHECK(SingleOp(Op::SHAPE).input(floats({1, 2}, {0, 0})).output(DType::INT32).run() == int32s({2}, {1, 2}));
}

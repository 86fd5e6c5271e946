#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("NON_MAX_SUPPRESSION_V4 drops a box at either threshold, and takes corners in any order") {
  const auto chosen = [](int limit, float overlap, float score) {
    return SingleOp(Op::NON_MAX_SUPPRESSION_V4)
        .input(floats({3, 4}, {5, 5, 6, 6, 0, 0, 1, 1, 2, 1, 0, 0}))  // the last two overlap by a half
        .input(floats({3}, {1, 2, 3}))
        .constant(int32s({}, {limit}))
        .constant(floats({}, {overlap}))
        .constant(floats({}, {score}))
        .output(DType::INT32)
        .output(DType::INT32)
        .run_all();
  };
  CHECK(chosen(4, 0.6F, 0)[0].integers() == std::vector<int64_t>{2, 1, 0, 0});
  CHECK(chosen(4, 0.6F, 0)[1].integer() == 3);
  CHECK(chosen(2, 0.5F, 0)[0].integers() == std::vector<int64_t>{2, 0});
  CHECK(chosen(4, 0.6F, 1)[1].integer() == 2);
  CHECK(chosen(0, 0.6F, 0)[1].integer() == 0);
  CHECK_FAILS_WITH(chosen(-1, 0.5F, 0), "expected 0 or more");
}

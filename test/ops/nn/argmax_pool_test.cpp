#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("MaxPoolWithArgmax gives the flat position of the first maximum, never one in the padding") {
  const auto pool = [](bool counts_batch) {
    const Options options("ArgmaxPoolOptions", {{opt::padding, Padding::SAME},
                                                {opt::stride_h, 1},
                                                {opt::stride_w, 2},
                                                {opt::filter_height, 1},
                                                {opt::filter_width, 3},
                                                {opt::include_batch_in_index, counts_batch}});
    return SingleOp("MaxPoolWithArgmax", options)
        .input(floats({2, 1, 3, 1}, {-1, -1, -1, -5, -3, -2}))
        .output(DType::FLOAT32)
        .output(DType::INT64)
        .run_all();
  };
  CHECK(pool(false)[0] == floats({2, 1, 2, 1}, {-1, -1, -3, -2}));
  CHECK(pool(false)[1].integers() == Integers{0, 1, 1, 2});
  CHECK(pool(true)[1].integers() == Integers{0, 1, 4, 5});
}

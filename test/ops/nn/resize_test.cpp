#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Array widened(Op op, const Array& row, int width, const Settings& settings = {}) {
  return SingleOp(op, settings).input(row).constant(int32s({2}, {1, width})).run();
}

Array pixel_row(const std::vector<float>& values) { return floats({1, 1, std::ssize(values), 1}, values); }

}  // namespace

TEST_CASE("resizing places its samples as the options say") {
  const Array row = pixel_row({0, 8});
  const Settings corners{{opt::align_corners, true}}, centres{{opt::half_pixel_centers, true}};
  CHECK(widened(Op::RESIZE_BILINEAR, row, 4) == pixel_row({0, 4, 8, 8}));
  CHECK(widened(Op::RESIZE_BILINEAR, row, 5, corners) == pixel_row({0, 2, 4, 6, 8}));
  CHECK(widened(Op::RESIZE_BILINEAR, row, 4, centres) == pixel_row({0, 2, 6, 8}));
  CHECK(widened(Op::RESIZE_NEAREST_NEIGHBOR, row, 3) == pixel_row({0, 0, 8}));
  CHECK(widened(Op::RESIZE_NEAREST_NEIGHBOR, row, 3, corners) == pixel_row({0, 8, 8}));
  CHECK(widened(Op::RESIZE_NEAREST_NEIGHBOR, row, 1, centres) == pixel_row({8}));
  CHECK_FAILS_WITH(widened(Op::RESIZE_BILINEAR, row, 0), "positive height and width");
  CHECK_FAILS_WITH(widened(Op::RESIZE_BILINEAR, pixel_row({}), 2), "at least one pixel");
}

TEST_CASE("int8 interpolation rounds away from zero, and stays inside the image when its step is rounded up") {
  const Array row = quantized(DType::INT8, {1, 1, 3, 1}, 1, 0, {-2, -1, 4});
  CHECK(widened(Op::RESIZE_BILINEAR, row, 6).integers() == Integers{-2, -2, -1, 2, 4, 4});
  CHECK(widened(Op::RESIZE_BILINEAR, row, 2000).integers().back() == 4);
}

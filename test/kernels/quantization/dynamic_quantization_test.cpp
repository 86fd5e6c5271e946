#include "kernels/quantization/dynamic_quantization.hpp"

#include <array>
#include <cmath>

#include "support/catch.hpp"

namespace opfit::kernels {

TEST_CASE("symmetric dynamic quantisation reaches the largest magnitude and leaves -128 unused") {
  const DynamicQuantization q = DynamicQuantization::of(std::array{-254.0F, 3.0F}, false);
  CHECK(q.scale == 2);
  CHECK(q.zero_point == 0);
  CHECK(q.nearest_byte(3) == 2);
  CHECK(q.nearest_byte(-3) == -2);
  CHECK(q.nearest_byte(-1000) == -127);
  CHECK(q.nearest_byte(NAN) == -127);
}

TEST_CASE("asymmetric dynamic quantisation rounds before it adds the zero point") {
  const DynamicQuantization q = DynamicQuantization::of(std::array{-10.0F, 245.0F}, true);
  CHECK(q.scale == 1);
  CHECK(q.zero_point == -118);
  CHECK(q.nearest_byte(0.5F) == -117);
  CHECK(q.nearest_byte(-10) == -128);
  CHECK(q.nearest_byte(INFINITY) == 127);
}

TEST_CASE("zeros have a dynamic scale of one") {
  for (const bool asymmetric : {false, true}) {
    const DynamicQuantization q = DynamicQuantization::of(std::array{0.0F, -0.0F}, asymmetric);
    CHECK(q.scale == 1);
    CHECK(q.nearest_byte(0) == 0);
  }
}

}  // namespace opfit::kernels

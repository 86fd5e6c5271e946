#include "kernels/quantization/dynamic_quantization.hpp"

#include <cmath>

namespace opfit::kernels {

DynamicQuantization DynamicQuantization::of(std::span<const float> reals, bool asymmetric) {
  float least = 0, most = 0;
  for (const float real : reals) {
    least = std::min(least, real);
    most = std::max(most, real);
  }
  return of_range(least, most, asymmetric);
}

// As in LiteRT's builds, the range is computed in float and the rest in double.
DynamicQuantization DynamicQuantization::of_range(float least, float most, bool asymmetric) {
  const float reach = std::max(-least, most);
  if (reach == 0) return {.min_byte = asymmetric ? -128 : -127};
  if (!asymmetric) return {reach / 127, 127 / reach, 0, -127};
  const double step = double{most - least} / 255, below = -least / step, above = most / step;
  const double zero = 128 + below < 127 + above ? below - 128 : 127 - above;
  const auto rounded = static_cast<float>(step);
  return {rounded, 1 / rounded, DynamicQuantization().nearest_byte(static_cast<float>(std::round(zero)))};
}

}  // namespace opfit::kernels

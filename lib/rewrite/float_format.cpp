#include "rewrite/float_format.hpp"

#include <algorithm>

#include "ir/real_values.hpp"

namespace opfit {

bool FloatFormat::loses(const Tensor& tensor) const {
  if (!is_narrow() || !tensor.is_plain_constant() || !tensor.type.is_real() || bit_width(tensor.dtype()) < 8)
    return false;
  float peak = 0;
  for (const float value : real_values(tensor.value()))
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  return peak > max || (peak > 0 && peak < min_normal);
}

}  // namespace opfit

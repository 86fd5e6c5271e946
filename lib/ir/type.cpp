#include "ir/type.hpp"

#include <algorithm>
#include <cmath>

namespace opfit {

bool Quantization::operator==(const Quantization& other) const {
  const auto is_same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  if (!std::ranges::equal(scales, other.scales, is_same) || (is_per_channel() && axis != other.axis)) return false;
  for (size_t channel = 0; channel < scales.size(); ++channel)
    if (zero_point(channel) != other.zero_point(channel)) return false;
  return true;
}

size_t Type::byte_size() const {
  const int bits = bit_width(dtype);
  require(bits > 0, dtype, " has no fixed size");
  return checked_add(checked_mul(shape.elements(), bits), 7) / 8;
}

void Quantization::require_fit(const Shape& shape) const {
  if (!is_per_channel()) return;
  require(axis >= 0 && axis < shape.rank(), "it is quantised along axis ", axis, " of the shape ", shape);
  require(std::ssize(scales) == shape[axis], "it has ", *this, " of the shape ", shape);
}

void append_text(std::string& text, const Type& type) { text += cat(type.dtype, type.shape); }

void append_text(std::string& text, const Quantization& quant) {
  if (quant.empty())
    text += "no quantisation";
  else if (quant.is_per_channel())
    text += cat(quant.scales.size(), " scales on axis ", quant.axis);
  else
    text += cat("scale ", quant.scale(), ", zero point ", quant.zero_point());
}

}  // namespace opfit

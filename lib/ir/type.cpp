#include "ir/type.hpp"

namespace opfit {

bool Quantization::operator==(const Quantization& other) const {
  if (scales != other.scales || (is_per_channel() && axis != other.axis)) return false;
  for (size_t channel = 0; channel < scales.size(); ++channel)
    if (zero_point(channel) != other.zero_point(channel)) return false;
  return true;
}

size_t Type::byte_size() const {
  const int bits = bit_width(dtype);
  require(bits > 0, dtype, " has no fixed size");
  return checked_add(checked_mul(shape.elements(), bits), 7) / 8;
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

#pragma once

#include <vector>

#include "ir/dtype.hpp"
#include "ir/shape.hpp"

namespace opfit {

// real = scale * (stored - zero point), with one pair for the tensor or one for each index along `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  int axis = 0;

  static Quantization per_tensor(float scale, int64_t zero_point) { return {{scale}, {zero_point}}; }

  bool empty() const { return scales.empty(); }
  bool is_per_channel() const { return scales.size() > 1; }

  // Zero where the tensor has none.
  float scale(size_t channel = 0) const { return empty() ? 0 : scales[channel < scales.size() ? channel : 0]; }
  int64_t zero_point(size_t channel = 0) const {
    return zero_points.empty() ? 0 : zero_points[channel < zero_points.size() ? channel : 0];
  }

  // An Error unless there is a scale for each channel of the shape, or one or none for all.
  void require_fit(const Shape& shape) const;
  bool operator==(const Quantization& other) const;
};

struct Type {
  DType dtype = DType::FLOAT32;
  Shape shape;  // never negative: a dynamic dimension holds its default size
  Quantization quant;

  bool is_quantized() const { return !quant.empty() && !is_float(dtype); }
  // Whether its elements stand for real numbers, and not for indices or counts.
  bool is_real() const { return is_float(dtype) || (is_quantized() && bit_width(dtype) <= 16); }
  // An Error for types without a fixed size.
  size_t byte_size() const;

  Type with_shape(Shape other) const { return {dtype, std::move(other), quant}; }
  bool operator==(const Type&) const = default;
};

void append_text(std::string& text, const Type& type);           // "int8[1,8,8,4]"
void append_text(std::string& text, const Quantization& quant);  // "scale 0.5, zero point -3"

}  // namespace opfit

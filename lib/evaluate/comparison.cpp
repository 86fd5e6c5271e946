#include "evaluate/comparison.hpp"

#include <algorithm>
#include <cmath>

namespace opfit {
namespace {

// The largest finite magnitude. A value below -900 or above 1e8 counts as a mask, and can be left out, if it is over
// 100 times as large as all smaller values.
double peak_of(DType dtype, const Bytes& data, bool excludes_masks) {
  constexpr double gap = 100;
  double peak = 0;
  std::vector<double> suspects;
  for (size_t i = 0, count = data.size() / element_size(dtype); i < count; ++i) {
    const double value = load_real(dtype, data.data(), i);
    if (!std::isfinite(value)) continue;
    if (excludes_masks && (value <= -900 || value >= 1e8))
      suspects.push_back(std::fabs(value));
    else
      peak = std::max(peak, std::fabs(value));
  }
  std::ranges::sort(suspects);
  for (const double suspect : suspects) {
    if (suspect > gap * std::max(peak, 1.0)) return std::max(peak, 1.0);
    peak = std::max(peak, suspect);
  }
  return peak;
}

void compare_floats(const Array& expected, const Array& found, const Tolerance& tolerance, Difference& difference) {
  const auto as_stored = [](DType dtype) { return dtype == DType::COMPLEX64 ? DType::FLOAT32 : dtype; };
  const DType dtype = as_stored(expected.type.dtype);
  difference.elements = expected.data.size() / element_size(dtype);
  const double peak = peak_of(dtype, expected.data, tolerance.excludes_masks);
  for (size_t i = 0; i < difference.elements; ++i) {
    const double a = load_real(dtype, expected.data.data(), i);
    const double b = load_real(dtype, found.data.data(), i);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double error = std::isnan(a - b) ? INFINITY : std::fabs(a - b);
    difference.largest_error = std::max(difference.largest_error, error);
    difference.mismatches += std::isinf(error) || error > tolerance.of_peak * std::max(peak, std::fabs(a)) ? 1 : 0;
  }
}

void compare_integers(const Array& expected, const Array& found, int64_t steps, Difference& difference) {
  for (size_t i = 0; i < difference.elements; ++i) {
    const int64_t a = load_integer(expected.type.dtype, expected.data.data(), i);
    const int64_t b = load_integer(found.type.dtype, found.data.data(), i);
    const uint64_t error = static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    difference.largest_error = std::max(difference.largest_error, static_cast<double>(error));
    difference.mismatches += error > static_cast<uint64_t>(steps) ? 1 : 0;
  }
}

}  // namespace

void Difference::accumulate(const Difference& other) {
  elements += other.elements;
  mismatches += other.mismatches;
  largest_error = std::max(largest_error, other.largest_error);
  in_steps = other.in_steps;
  if (disagreement.empty()) disagreement = other.disagreement;
}

Difference compare(const Array& expected, const Array& found, const Tolerance& tolerance) {
  const Type& type = expected.type;
  Difference difference{.elements = static_cast<size_t>(type.shape.elements()), .in_steps = type.is_quantized()};
  if (type.dtype != found.type.dtype || type.shape != found.type.shape)
    difference.disagreement = cat(type, " became ", found.type);
  else if (type.is_quantized() && bit_width(type.dtype) <= 16 && type.quant != found.type.quant)
    difference.disagreement = cat(type.quant, " became ", found.type.quant);

  if (!difference.disagreement.empty())
    difference.mismatches = difference.elements;
  else if (expected.data == found.data)
    return difference;
  else if (is_float(type.dtype) || type.dtype == DType::COMPLEX64)
    compare_floats(expected, found, tolerance, difference);
  else if (is_integer(type.dtype) || type.dtype == DType::BOOL)
    compare_integers(expected, found, difference.in_steps ? tolerance.steps : 0, difference);
  else
    difference.disagreement = cat("the ", type.dtype, " data differs");
  return difference;
}

void append_text(std::string& text, const Difference& difference) {
  const std::string error = difference.in_steps ? count_of(static_cast<size_t>(difference.largest_error), "step")
                                                : cat(static_cast<float>(difference.largest_error));
  if (!difference.disagreement.empty())
    text += difference.disagreement;
  else if (difference.mismatches > 0)
    text += cat(difference.mismatches, " of ", difference.elements, " values differ, largest error ", error);
  else
    text += difference.largest_error == 0 ? "identical" : cat("within tolerance, largest error ", error);
}

}  // namespace opfit

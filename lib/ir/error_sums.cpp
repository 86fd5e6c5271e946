#include "ir/error_sums.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ir/real_values.hpp"

namespace opfit {

void ErrorSums::add(std::span<const float> expected, std::span<const float> got) {
  count += expected.size();
  for (size_t i = 0; i < expected.size(); ++i) {
    const double a = expected[i], b = got[i];
    if (!(std::abs(a) < FLT_MAX) && (a == b || (std::isnan(a) && std::isnan(b)))) continue;
    has_nan = has_nan || std::isnan(a) || std::isnan(b);
    const double error = std::isfinite(a - b) ? a - b : INFINITY;
    noise += error * error;
    largest = std::max(largest, std::abs(error));
    if (std::isinf(error)) continue;
    signal += a * a;
    found += b * b;
    product += a * b;
  }
}

void ErrorSums::add(const Array& expected, const Array& got) {
  const DType dtype = expected.type.dtype;
  std::vector<float> wanted{1}, values{expected.data == got.data ? 1.0F : 0.0F};
  if (expected.type.is_real() || dtype == DType::COMPLEX64) {
    wanted = real_values(expected);
    values = real_values(got);
    values.resize(wanted.size());
  } else if (is_integer(dtype) || dtype == DType::BOOL) {
    const std::vector<int64_t> indices = expected.integers(), others = got.integers();
    wanted.assign(indices.size(), 1);
    values.assign(indices.size(), 0);
    for (size_t i = 0; i < std::min(indices.size(), others.size()); ++i) values[i] = indices[i] == others[i] ? 1 : 0;
  }
  add(wanted, values);
}

void ErrorSums::add(const ErrorSums& other) {
  *this = {signal + other.signal,
           noise + other.noise,
           found + other.found,
           product + other.product,
           std::max(largest, other.largest),
           count + other.count,
           has_nan || other.has_nan};
}

double ErrorSums::snr() const { return has_nan ? NAN : noise == 0 ? INFINITY : 10 * std::log10(signal / noise); }

double ErrorSums::cosine() const {
  return noise == 0 ? 1 : signal * found > 0 ? product / std::sqrt(signal * found) : 0;
}

}  // namespace opfit

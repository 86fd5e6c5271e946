#pragma once

#include "ir/array.hpp"

namespace opfit {

// In dB. No output may be under the floor, unless that is `no_snr_floor` or less.
inline constexpr double default_snr_floor = 6;
inline constexpr double no_snr_floor = -99;

// How far some results lie from those that were expected.
struct ErrorSums {
  double signal = 0;  // these four are sums of squares or products
  double noise = 0;
  double found = 0;
  double product = 0;
  double largest = 0;
  size_t count = 0;
  bool has_nan = false;  // on one side only

  void add(std::span<const float> expected, std::span<const float> got);
  // In real values, whatever the stored types. For indices, the noise is the number that differ.
  void add(const Array& expected, const Array& got);
  void add(const ErrorSums& other);

  // In dB. It is infinite without noise, minus infinity if the noise is infinite, and NaN after a NaN.
  double snr() const;
  double cosine() const;
};

}  // namespace opfit

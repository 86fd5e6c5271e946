// Quantised arithmetic on two stored values, bit-exact with TFLite's reference kernels. Each struct holds
// all that its operation needs. Values have 8 bits, or 16 bits and a zero point of 0.
#pragma once

#include <cstdint>

#include "kernels/quantization/fixed_point.hpp"

namespace opfit::kernels {

// Rescales a quantised value to a finer scale that both operands share.
struct ScaledInput {
  int32_t zero_point = 0;
  int headroom = 0;  // bits
  Multiplier multiplier;

  constexpr int32_t operator()(int32_t stored) const { return rescale((stored - zero_point) << headroom, multiplier); }
};

// Requantises an intermediate result.
struct ScaledOutput {
  Multiplier multiplier;
  int32_t zero_point = 0;
  int32_t min = 0;
  int32_t max = 0;

  constexpr int32_t stored(int32_t steps) const {
    const int32_t least = min - zero_point;
    const int32_t most = max - zero_point;
    return (steps < least ? least : steps > most ? most : steps) + zero_point;
  }
  constexpr int32_t operator()(int32_t value) const { return stored(rescale(value, multiplier)); }
};

struct QuantizedAdd {
  ScaledInput first;
  ScaledInput second;
  int32_t second_sign = 1;  // -1 subtracts
  ScaledOutput output;

  constexpr int32_t operator()(int32_t a, int32_t b) const { return output(first(a) + second_sign * second(b)); }
};

struct QuantizedMultiply {
  int32_t first_zero_point = 0;
  int32_t second_zero_point = 0;
  ScaledOutput output;

  constexpr int32_t operator()(int32_t a, int32_t b) const {
    return output((a - first_zero_point) * (b - second_zero_point));
  }
};

struct QuantizedDivide {
  int32_t first_zero_point = 0;
  int32_t second_zero_point = 0;
  ScaledOutput output;

  // `b` is not the second zero point.
  int32_t operator()(int32_t a, int32_t b) const;
};

// For 8 bits only, with at most 7 of headroom.
struct QuantizedSquaredDifference {
  ScaledInput first;
  ScaledInput second;
  ScaledOutput output;

  constexpr int32_t operator()(int32_t a, int32_t b) const {
    const int32_t difference = first(a) - second(b);
    return output(difference * difference);
  }
};

struct QuantizedPrelu {
  QuantizedMultiply negative;
  ScaledOutput positive;

  constexpr int32_t operator()(int32_t x, int32_t alpha) const {
    return x < negative.first_zero_point ? negative(x, alpha) : positive(x - negative.first_zero_point);
  }
};

}  // namespace opfit::kernels

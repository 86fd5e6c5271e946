#pragma once

#include "import/math.hpp"

// What the operators that compute positions, and read between them, share.
namespace opfit::importer {

// As an int32 and a float32 scalar.
inline Value as_index(const Size& size) { return reshape(to_value({size}), {}); }
inline Value as_real(const Size& size) { return cast(as_index(size), DType::FLOAT32); }

// Keys's cubic convolution kernel, at a distance that is not negative.
inline Value cubic_weight(const Value& distance, double a) {
  const Value d = minimum(distance, 2);
  return select(less(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2));
}

}  // namespace opfit::importer

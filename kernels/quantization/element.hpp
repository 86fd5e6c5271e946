// The element types that kernels compute on, and the range that results are clamped to.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opfit::kernels {

enum class Element : uint8_t { float32, int8, uint8, int16 };

constexpr size_t size_of(Element element) {
  return element == Element::float32 ? 4 : element == Element::int16 ? 2 : 1;
}

// Results are clamped to [min, max]; NaN stays NaN. For integer elements both are values of that type.
struct Clamp {
  float min;
  float max;
};

}  // namespace opfit::kernels

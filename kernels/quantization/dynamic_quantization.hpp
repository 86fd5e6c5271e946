// Dynamic quantisation: floats become int8, with a scale taken from their range at run time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

namespace opfit::kernels {

struct DynamicQuantization {
  float scale = 1;
  float inverse = 1;
  int32_t zero_point = 0;
  int32_t min_byte = -128;

  static DynamicQuantization of(std::span<const float> reals, bool asymmetric);
  // For a range that holds zero.
  static DynamicQuantization of_range(float least, float most, bool asymmetric);

  // Rounds halves away from zero, then adds the zero point. NaN gives `min_byte`. Unlike std::round, this vectorises.
  int8_t nearest_byte(float real) const {
    const float bounded = std::min(256.0F, std::max(-256.0F, real * inverse));
    const auto whole = static_cast<int32_t>(bounded);
    const int32_t rounded = whole + static_cast<int32_t>(2 * (bounded - static_cast<float>(whole)));
    return static_cast<int8_t>(std::clamp(rounded + zero_point, min_byte, 127));
  }

  // Calls `store(i, byte)` for each real. LiteRT on x86 rounds whole groups of eight by adding a half and truncating,
  // which takes 0.49999997 to 1, and rounds only the rest exactly.
  template <class Store>
  void quantize(std::span<const float> reals, const Store& store) const {
    const size_t grouped = reals.size() / 8 * 8;
    for (size_t i = 0; i < grouped; ++i) {
      const float bounded = std::min(256.0F, std::max(-256.0F, reals[i] * inverse));
      const auto rounded = static_cast<int32_t>(bounded + std::copysign(0.5F, bounded));
      store(i, static_cast<int8_t>(std::clamp(rounded + zero_point, min_byte, 127)));
    }
    for (size_t i = grouped; i < reals.size(); ++i) store(i, nearest_byte(reals[i]));
  }
};

}  // namespace opfit::kernels

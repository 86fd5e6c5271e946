#pragma once

namespace opfit::ops {

inline constexpr double selu_scale = 1.0507009873554805;
inline constexpr double selu_alpha = 1.6732632423543772;

}  // namespace opfit::ops

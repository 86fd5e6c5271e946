#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace opfit::transforms {

// LiteRT takes a fixed-point multiplier below 2^-32 as 0. Backends that shift by more than 31 bits get garbage instead.
// Gives the smallest such multiplier of an 8-bit layer, ADD, SUB, MUL or QUANTIZE, if it has one.
std::optional<double> tiny_multiplier_of(const Node& node);

}  // namespace opfit::transforms

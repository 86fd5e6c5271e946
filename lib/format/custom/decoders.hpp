#pragma once

#include "ir/graph.hpp"

namespace opfit::format {

// Larger custom options are treated like constants: they are never copied or decoded.
inline constexpr size_t max_small_custom_options = 64 << 10;

// Every name under which a custom operator is known.
std::vector<std::string_view> known_custom_names();

// For a known operator, sets its kind, and either the node's options or the decoding error (its fault).
void decode_custom_operator(CustomOperator& custom, Node& node);

}  // namespace opfit::format

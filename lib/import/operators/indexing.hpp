#pragma once

#include "import/math.hpp"

namespace opfit::importer {

// `x` with updates at the coordinates in the last axis of `indices`. The reduction is "none", "add", "mul", "max",
// "min" or "mean".
Value scatter_nd(const Value& x, const Value& indices, const Value& updates, std::string_view reduction);

// Reverses the start of each sequence, up to its length.
Value reverse_sequences(const Value& x, const Value& lengths, int64_t batch_axis, int64_t time_axis);

}  // namespace opfit::importer

#pragma once

#include <vector>

#include "ir/graph.hpp"

// What an operator is like. Each definition states its own traits, and passes ask here instead of listing operators.
namespace opfit::ops {

using Traits = unsigned;

// Every result element is a copy of an element of a value input, or a zero if it `pads_with_zeros`.
inline constexpr Traits moves_values = 1U << 0;
inline constexpr Traits pads_with_zeros = 1U << 1;
// Every result element is the largest or the smallest of some input elements.
inline constexpr Traits selects_extreme = 1U << 2;
// A result element depends only on the input elements at the same position, after broadcasting.
inline constexpr Traits elementwise = 1U << 3;
// No result decreases when a value input increases.
inline constexpr Traits monotonic = 1U << 4;
// A quantised result has the scale and zero point of the value inputs.
inline constexpr Traits keeps_quantization = 1U << 5;
// The result is a bool or an index that depends only on the order of the input values.
inline constexpr Traits compares_values = 1U << 6;
// A tiny change of an input can change a result by a whole step.
inline constexpr Traits discontinuous = 1U << 7;
// The runtime can fuse a clamp after it into its float kernel, or a zero padding before it; see Call::paddings.
inline constexpr Traits clamps_result = 1U << 8;
inline constexpr Traits pads_input = 1U << 9;

inline constexpr Traits data_movement = moves_values | monotonic | keeps_quantization;
inline constexpr Traits maximum_or_minimum = selects_extreme | monotonic | keeps_quantization;

// Whether the operator has at least one of the traits. An operator without a definition has none.
bool has_trait(const Operation& operation, Traits traits);

// The builtins that have at least one of the traits.
std::vector<Op> operators_with(Traits traits);

// The inputs whose values flow into the result: not weights, indices, axes or sizes.
Tensors value_inputs(const Node& node);

}  // namespace opfit::ops

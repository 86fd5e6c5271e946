#pragma once

#include "rewrite/builder.hpp"

// Helpers for operators that take axes or indices.
namespace opfit::transforms {

inline bool is_arg_min_max(const Node& node) { return node.op == Op::ARG_MAX || node.op == Op::ARG_MIN; }

// The node's `axes` input, counted from the front. Throws unless it is constant.
Integers constant_axes(const Node& node);
int constant_axis(const Node& node);

// An int32 constant of 0, 1, 2, ...
Tensor* counting(Builder& b, const Shape& shape);

// Flattens [count, axes] indices into the leading axes of `shape` to one index each.
Tensor* merged_indices(Builder& b, Tensor* indices, const Shape& shape);

bool is_int32_vector_of(const Tensor* parameter, const Integers& values);

}  // namespace opfit::transforms

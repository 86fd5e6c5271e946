#pragma once

#include "rewrite/builder.hpp"

// Views that only add or remove axes of size 1. Unlike other reshapes, they work with any number of dynamic axes.
namespace opfit::transforms {

// Whether the node is a view, and leaves every axis that is dynamic or longer than 1 as it is.
bool changes_only_unit_axes(const Node& node);

// `shape` has the longer and the dynamic axes of `x`, in the same order.
Tensor* with_unit_axes(Builder& b, Tensor* x, const Shape& shape);

}  // namespace opfit::transforms

#pragma once

#include "ir/graph.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {

// Checks a node against its definition, as far as its shapes are known.
void check_node(const Node& node);

// Sets the shapes of the node's outputs, and marks as dynamic the dimensions that follow a dynamic one of an input.
// False if the shapes depend on computed values. An invalid node is an Error.
bool infer_outputs(const Node& node);

// Definitions infer on plain numbers, so an output dimension is dynamic if it moves when the inputs' dynamic ones do.
// These are the shapes after such a move; nothing if the node cannot take it.
std::optional<Shapes> probed_shapes(const Node& node);

}  // namespace opfit::ops

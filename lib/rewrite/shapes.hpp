#pragma once

#include "ir/graph.hpp"
#include "ops/definition.hpp"

namespace opfit::rewrite {

// A tensor without dimensions may be a scalar or, if an operator writes it, of unknown rank.
bool has_known_rank(const Tensor& tensor);
bool has_known_input_ranks(const Node& node);
// Whether they are static too.
bool has_known_shape(const Tensor& tensor);
bool has_known_input_shapes(const Node& node);

// Sets the shapes of the node's outputs, and marks as dynamic the dimensions that follow a dynamic one of an input.
// False if the shapes depend on computed values. An invalid node is an Error.
bool infer_outputs(const Node& node);

// Definitions infer on plain numbers, so an output dimension is dynamic if it moves when the inputs' dynamic ones do.
// These are the shapes after such a move; nothing if the node cannot take it.
std::optional<ops::Shapes> shapes_when_stretched(const Node& node);

}  // namespace opfit::rewrite

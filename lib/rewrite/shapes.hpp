#pragma once

#include "ir/graph.hpp"

namespace opfit::rewrite {

// Whether the tensor is static. One without dimensions may instead be of unknown rank, if an operator writes it.
bool has_known_shape(const Tensor& tensor);
bool has_known_input_shapes(const Node& node);

// Sets the shapes of the node's outputs, and marks as dynamic the dimensions that follow a dynamic one of an input.
// False if the shapes depend on computed values. An invalid node is an Error.
bool infer_outputs(const Node& node);

// Patterns build on the shapes in the file, which may be missing, or stale because someone edited an input's. This
// corrects those that follow from static shapes, as any runtime would on loading the model.
void correct_shapes(Graph& graph);

}  // namespace opfit::rewrite

#pragma once

#include "ir/graph.hpp"
#include "ir/model.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {

// Checks a node against its definition, as far as its shapes are known.
void check_node(const Node& node);

struct InferredShape {
  Shape shape;
  DimNames dim_names;
  bool is_exact = true;  // if not, the definition has no map of its axes, so all are taken for dynamic

  // Whether the tensor claims another rank or size, or a fixed size that can change.
  bool contradicts(const Tensor& tensor) const;
};

// One for each output; nothing if the shapes depend on computed values. An invalid node is an Error.
std::optional<std::vector<InferredShape>> infer_named_shapes(const Node& node);
// Gives the node's outputs those shapes. False if there are none.
bool infer_outputs(const Node& node);

// Checks the IR's invariants, and the types and shapes of every node that a rewrite has made. A fault is an Error.
void verify(const Model& model);

}  // namespace opfit::ops

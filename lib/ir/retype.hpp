#pragma once

#include "ir/graph.hpp"

namespace opfit {

// Gives a graph input or output another type, and keeps its name and its place in signatures. `inner`, an unused
// tensor, takes over the old type and the port's role inside the graph. Returns the new node, which does `conversion`
// between the two and has `parameters` as its further inputs.
Node* retype(Graph& graph, Tensor* port, Type type, Tensor* inner, Operation conversion, Tensors parameters = {});

}  // namespace opfit

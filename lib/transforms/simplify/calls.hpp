#pragma once

#include "rewrite/builder.hpp"
#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Those that replace an operator with the contents of the subgraphs that it calls.
const Patterns& inlining_patterns();

// Copies the graph's operators, and gives its outputs. An Error if any has effects.
Tensors inlined(Builder& b, const Graph& callee, const Tensors& arguments);

using KeepsCall = std::function<bool(const Node&)>;

// Applies them to the operators that are not kept, and works out the shapes that follow.
void inline_calls(PassContext& context, const KeepsCall& keeps);

// Whether it is one of LiteRT's own composites, such as attention, which its delegates run as single kernels.
bool has_litert_kernel(const Node& call);

// Drops the subgraphs that the model called before inline_calls(), and no longer does.
void drop_unused_subgraphs(PassContext& context);

}  // namespace opfit::transforms

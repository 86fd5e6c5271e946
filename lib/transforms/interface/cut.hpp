#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Tensors of the main subgraph, as EntryPoint::tensor_named() takes them.
struct Cut {
  std::vector<std::string> from;   // they become inputs, before those of the original that are still needed
  std::vector<std::string> until;  // they replace the outputs, unless there are none

  bool empty() const { return from.empty() && until.empty(); }
};

// Both need a model that has one entry point; see only_signature().

// Keeps the part between these tensors. It must come before any pass that edits the model.
void cut(PassContext& context, const Cut& places);

// As extract(), and the result stands alone: it keeps the updates of the variables that it reads, its signature, and no
// subgraph or metadata of the rest. What it drops is added to `warnings`.
Model part_of(const Model& model, const Tensors& inputs, const Tensors& outputs);

}  // namespace opfit::transforms

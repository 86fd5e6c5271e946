#pragma once

#include "ir/model.hpp"
#include "rewrite/pass.hpp"

namespace opfit::transforms {

// The model with only that signature, or the default one for an empty key. Its subgraph becomes the first, and its
// tensors keep their numbers. An unknown key is an Error.
Model only_signature(const Model& model, const std::string& key);

// Drops the metadata that describes inputs and outputs, for a model whose inputs or outputs are no longer the same.
void drop_port_descriptions(Model& model, std::vector<Warning>& warnings);

}  // namespace opfit::transforms

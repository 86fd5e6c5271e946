#pragma once

#include "ir/model.hpp"
#include "rewrite/pass.hpp"

namespace opfit::transforms {

// The model with only that signature, or the default one for an empty key. Its subgraph becomes the first, and its
// tensors keep their numbers. An unknown key is an Error.
Model only_signature(const Model& model, const std::string& key);

}  // namespace opfit::transforms

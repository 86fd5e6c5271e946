#pragma once

#include "ops/definition.hpp"
#include "targets/target.hpp"

// Rules that several backends have, and the pieces that rules are made of.
namespace opfit::targets {

template <class... Parts>
Finding finding_when(bool broken, const Parts&... parts) {
  return broken ? Finding(cat(parts...)) : std::nullopt;
}

// The main input: not the weights, indices, axes or sizes.
Tensor* data_of(const Node& node);

// The first finding on any of the node's inputs and outputs, with that tensor's name in front.
Finding find_in_operands(const Node& node, const std::function<Finding(const Tensor&)>& inspect);

// For an operator without a definition, one with the defaults.
const ops::Definition& definition_of(const Operation& operation);

// How the tensor is stored, if not as its plain elements.
Finding encoded_data(const Tensor& tensor);

// Whether a STRIDED_SLICE keeps every axis, and goes forwards between constant bounds that lie within it.
bool is_plain_slice(const Node& node);

// For a backend that follows a change of batch, in place of the common rule `static-shape`.
Rule dynamic_batch_only();
Rule rank_at_most(int limit);
ModelRule computed_outputs();
ModelRule no_read_output();

// The checks that any target file can name.
std::vector<Rule> common_rules();

}  // namespace opfit::targets

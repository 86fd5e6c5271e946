#pragma once

#include "targets/target.hpp"

// Rules that several backends have, and the pieces that rules are made of.
namespace opfit::targets {

template <class... Parts>
Finding finding_when(bool broken, const Parts&... parts) {
  return broken ? Finding(cat(parts...)) : std::nullopt;
}

// The operand that flows through the node, beside any weights and parameters.
Tensor* data_of(const Node& node);

// The first finding on any of the node's inputs and outputs, led by that tensor's name.
Finding find_in_operands(const Node& node, const std::function<Finding(const Tensor&)>& inspect);

Rule static_shapes();
Rule no_empty_tensors();
Rule rank_at_most(int limit);
Rule dense_operands();
Rule softmax_beta_of_one();
// `what` names the operands, as in "the filter and the bias". Omitted ones pass.
Rule constant_operands(std::string id, std::vector<Op> ops, std::vector<size_t> operands, std::string_view what);
// With only NONE allowed, or none listed, the rule is that there is no fused activation.
Rule fused_activation_among(std::string id, std::vector<Op> ops, std::vector<Activation> allowed);

// For a rule that a DEPTHWISE_CONV_2D's depth_multiplier must agree with its shapes.
Finding stale_depth_multiplier(const Node& node);

}  // namespace opfit::targets

#pragma once

#include "target/target.hpp"

// Rules that several backends have, and the pieces that rules are made of.
namespace opfit::target {

// The first finding on any of the node's inputs and outputs, led by that tensor's name.
Finding find_in_operands(const Node& node, const std::function<Finding(const Tensor&)>& inspect);

Rule static_shapes();
Rule no_empty_tensors();
Rule rank_at_most(int limit);
Rule dense_operands();
// `what` names the operands, as in "the filter and the bias". Omitted ones pass.
Rule constant_operands(std::string id, std::vector<Op> ops, std::vector<size_t> operands, std::string_view what);
// With only NONE allowed, or none listed, the rule is that there is no fused activation.
Rule fused_activation_among(std::string id, std::vector<Op> ops, std::vector<Activation> allowed);

}  // namespace opfit::target

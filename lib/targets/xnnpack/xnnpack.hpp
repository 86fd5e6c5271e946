#pragma once

#include "targets/rules.hpp"

// The parts of the target for LiteRT's XNNPACK delegate.
namespace opfit::targets {

std::vector<Rule> xnnpack_type_rules();
std::vector<Rule> xnnpack_parameter_rules();
std::string xnnpack_call(const Node& node);

// A constant, or what the delegate expands from one as it loads the model.
bool is_known_at_load(const Tensor& tensor);

// The operators that have weights and a bias.
inline std::vector<Op> xnnpack_filter_ops() {
  return {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV, Op::FULLY_CONNECTED};
}

}  // namespace opfit::targets

#include "ops/saturation.hpp"

#include <cmath>
#include <numbers>

namespace opfit::ops {
namespace {

// x * LOGISTIC(x)
bool is_self_gated(const Use& use) {
  const Node& product = *use.node;
  const Tensor* other = product.inputs().size() == 2 ? product.inputs()[1 - use.operand] : nullptr;
  const Node* gate = other != nullptr ? other->producer() : nullptr;
  return gate != nullptr && gate->op == Op::LOGISTIC && gate->optional_input(0) == product.inputs()[use.operand];
}

}  // namespace

Bounds<float> distinguished_range(const Use& use, int bits) {
  const float logit = static_cast<float>(bits + 1) * std::numbers::ln2_v<float>;
  switch (use.node->op) {
    case Op::LOGISTIC:
      return {-logit, logit};
    case Op::TANH:
      return {-logit / 2, logit / 2};
    case Op::RELU:
      return {0, INFINITY};
    case Op::RELU6:
      return {0, 6};
    case Op::RELU_0_TO_1:
      return {0, 1};
    case Op::RELU_N1_TO_1:
      return {-1, 1};
    case Op::HARD_SWISH:
      return {-3, INFINITY};
    case Op::GELU:
      return {-logit * 0.6F, INFINITY};
    case Op::ELU:
      return {-logit, INFINITY};
    case Op::MUL:
      return {is_self_gated(use) ? -logit * 1.1F : -INFINITY, INFINITY};
    default:
      return {-INFINITY, INFINITY};
  }
}

Bounds<float> distinguished_range(const Tensor& tensor, int bits) {
  if (tensor.is_exposed() || tensor.uses().empty()) return {-INFINITY, INFINITY};
  Bounds<float> all{0, 0};
  for (const Use& use : tensor.uses()) {
    const Bounds<float> own = distinguished_range(use, bits);
    all = {std::min(all.min, own.min), std::max(all.max, own.max)};
  }
  return all;
}

}  // namespace opfit::ops

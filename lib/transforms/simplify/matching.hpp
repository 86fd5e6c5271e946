#pragma once

#include <algorithm>

#include "ops/inference.hpp"
#include "rewrite/builder.hpp"

// Helpers for patterns that match several operators.
namespace opfit::transforms {

// The operator that computes `x`, if it is one of `ops` and would go once the only reader of `x` does.
inline const Node* sole_producer(const Tensor* x, std::initializer_list<Op> ops) {
  const Node* producer = x->producer();
  if (producer == nullptr || x->only_reader() == nullptr || std::ranges::count(ops, producer->op) == 0) return nullptr;
  ops::check_node(*producer);
  return producer;
}

inline bool is_float_constant(const Tensor* x) {
  return x != nullptr && x->dtype() == DType::FLOAT32 && x->is_plain_constant() && !x->data.empty();
}

// The value of a float constant of one element.
inline std::optional<double> scalar_value(const Tensor* x) {
  return is_float_constant(x) && x->shape().elements() == 1 ? std::optional(x->value().real()) : std::nullopt;
}

// A constant that was matched away may have broadcast the result to a higher rank.
inline Outcome replace_if_same_rank(const Node& node, Builder& b, Tensor* y) {
  return has_known_rank(*y) && y->rank() == node.output()->rank() ? b.replace(y) : no_match();
}

}  // namespace opfit::transforms

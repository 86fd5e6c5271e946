#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/model.hpp"

namespace opfit::transforms {

// How often each subgraph is called, by an operator or as a signature.
std::vector<size_t> count_calls(const Model& model);

// A WHILE, IF or composite that can pass the static shapes of its arguments to its subgraphs, and take theirs back.
// Each `is_fixed` has an entry for each argument.
class StaticCall {
 public:
  // Nothing if the call is malformed, shares a subgraph with another, or has no dynamic tensor to fix.
  static std::optional<StaticCall> of(const Node& node, const Model& model, const std::vector<size_t>& call_counts);

  const std::vector<int64_t>& callees() const { return callees_; }
  size_t body() const { return node_->options[opt::body_subgraph_index]; }

  std::vector<bool> static_arguments() const;
  void fix_inputs(const Graph& callee, const std::vector<bool>& is_fixed) const;
  // Clears the entries of the loop variables that `loop_body` gives another shape. True if there were any.
  bool drop_changing(const Graph& loop_body, std::vector<bool>& is_fixed) const;
  void fix_outputs(const Model& model, const std::vector<bool>& is_fixed) const;

 private:
  explicit StaticCall(const Node& node);

  const Node* node_;
  std::span<Tensor* const> arguments_;
  std::vector<int64_t> callees_;
};

}  // namespace opfit::transforms

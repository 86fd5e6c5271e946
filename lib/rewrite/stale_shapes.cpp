#include "rewrite/stale_shapes.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ops/inference.hpp"
#include "ops/operators.hpp"

namespace opfit {
namespace {

class ShapeCorrector {
 public:
  void correct(const Node& node) {
    node.is_checked = false;
    const bool reads_stale =
        std::ranges::any_of(node.inputs(), [&](const Tensor* input) { return stale_.contains(input); });
    bool is_inferred = false;
    try {
      is_inferred = correct_by_inference(node);
    } catch (const Error&) {
      // A node that is not rewritten passes through as it is, valid or not.
    }
    if (!reads_stale || is_inferred) return;
    for (Tensor* output : node.outputs()) make_dynamic(*output);
  }

  // Whether any of the receivers had to give way.
  bool pass(std::span<Tensor* const> values, std::span<Tensor* const> receivers) {
    bool changed = false;
    for (size_t i = 0; i < std::min(values.size(), receivers.size()); ++i) {
      const Tensor* value = values[i];
      Tensor& receiver = *receivers[i];
      if (value == nullptr || stale_.contains(&receiver)) continue;
      // Converters often know a size on one side of a call only, so a value that was dynamic all along says nothing.
      if (has_known_shape(*value) ? !ops::InferredShape{value->shape()}.contradicts(receiver) : !stale_.contains(value))
        continue;
      if (value->rank() > 0) receiver.type.shape = value->shape();
      make_dynamic(receiver);
      changed = true;
    }
    return changed;
  }

 private:
  bool correct_by_inference(const Node& node) {
    if (!has_known_input_ranks(node)) return false;
    const auto inferred = ops::infer_named_shapes(node);
    if (!inferred) return false;
    const bool is_static = has_known_input_shapes(node);
    bool is_stale = false;
    for (size_t i = 0; i < inferred->size(); ++i) {
      Tensor& output = *node.output(i);
      const DimNames& names = (*inferred)[i].dim_names;
      is_stale = is_stale || (*inferred)[i].contradicts(output);
      for (int axis = 0; axis < output.rank() && names.size() == output.shape().size(); ++axis)
        if (output.is_dynamic(axis) && names[axis] != nullptr) output.dim_names[axis] = names[axis];
    }
    if (is_stale) stale_.insert(node.outputs().begin(), node.outputs().end());
    const auto has_rank = [](const Tensor* output) { return has_known_rank(*output); };
    if (is_stale || (is_static && !std::ranges::all_of(node.outputs(), has_rank))) ops::infer_outputs(node);
    return true;
  }

  void make_dynamic(Tensor& tensor) {
    tensor.set_signature(Shape(tensor.shape().size(), dynamic_dim));
    tensor.has_rank = tensor.rank() > 0;
    stale_.insert(&tensor);
  }

  std::unordered_set<const Tensor*> stale_;  // those that the file was wrong about
};

bool pass_through_call(const Node& node, Model& model, ShapeCorrector& corrector) {
  if (!ops::passes_operands_to_callee(node)) return false;
  bool changed = false;
  for (const size_t index : ops::called_subgraphs(node)) {
    if (index >= model.subgraphs.size() || node.inputs().empty()) continue;
    const Graph& callee = model.subgraphs[index];
    changed |= corrector.pass(std::span(node.inputs()).subspan(node.op == Op::IF ? 1 : 0), callee.inputs());
    const bool is_loop = node.op == Op::WHILE && node.options.has(opt::cond_subgraph_index);
    if (is_loop) changed |= corrector.pass(node.outputs(), callee.inputs());
    if (!is_loop || std::cmp_not_equal(index, node.options[opt::cond_subgraph_index]))
      changed |= corrector.pass(callee.outputs(), node.outputs());
  }
  return changed;
}

}  // namespace

void correct_shapes(Model& model) {
  // A stale shape needs one iteration to reach a called subgraph, and one more to reach its caller.
  constexpr int max_rounds = 128;
  for (Graph& graph : model.subgraphs)
    for (Tensor& tensor : graph.tensors())
      if (!tensor.is_static() && tensor.is_constant()) tensor.dim_names.clear();
  ShapeCorrector corrector;
  for (int round = 0; round < max_rounds; ++round) {
    bool changed = false;
    for (const Graph& graph : model.subgraphs)
      for (const Node& node : graph.nodes()) {
        changed |= pass_through_call(node, model, corrector);
        corrector.correct(node);
      }
    if (!changed) return;
  }
  fail("the shapes that subgraphs pass to each other do not settle in ", max_rounds, " rounds");
}

}  // namespace opfit

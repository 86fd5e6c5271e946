#include "transforms/workarounds/search_results.hpp"

namespace opfit::transforms {
namespace {

// `room` keeps the walk short. When it runs out, the answer is yes.
bool reaches_transpose(const Node& node, int& room) {
  for (const Tensor* output : node.outputs()) {
    for (const Use& use : output->uses()) {
      const Op op = use.node->op;
      if (op == Op::RESHAPE || op == Op::CAST || op == Op::GATHER || op == Op::GATHER_ND) continue;
      if (op == Op::TRANSPOSE || --room < 0 || reaches_transpose(*use.node, room)) return true;
    }
  }
  return false;
}

Outcome rewrite_with_reshaped_result(const Node& node, Builder& b) {
  if (!has_misread_layout(node)) return no_match();
  return b.replace(b.reshape(b.remake(node, node.inputs()).at(0), open_shape(node.output()), DType::INT32));
}

}  // namespace

bool has_misread_layout(const Node& node) {
  int room = 64;
  return (node.op == Op::ARG_MAX || node.op == Op::ARG_MIN) && node.outputs().size() == 1 &&
         node.output()->dtype() == DType::INT32 && reaches_transpose(node, room);
}

bool reshape_search_results(Rewriter& rewriter) {
  static const Pattern pattern{.name = "reshape-search-result",
                               .summary = "Puts a RESHAPE between ARG_MAX or ARG_MIN and a later TRANSPOSE",
                               .ops = {Op::ARG_MAX, Op::ARG_MIN},
                               .apply = rewrite_with_reshaped_result};
  bool changed = false;
  for (Node* node : rewrite::node_list(rewriter.graph()))
    if (!node->is_detached() && pattern.concerns(*node)) changed |= rewriter.attempt(pattern, *node).outcome.applied;
  rewriter.editor().commit();
  return changed;
}

}  // namespace opfit::transforms

#include "transforms/custom_ops/resolve.hpp"

#include <algorithm>

namespace opfit::transforms {
namespace {

bool is_resolvable(const Node& node, const Patterns& patterns, const Policy& policy) {
  return node.op == Op::CUSTOM && !policy.keeps(node) &&
         std::ranges::any_of(patterns, [&](const Pattern* pattern) { return pattern->concerns(node); });
}

std::string_view advice_on(const Node& node) {
  return node.custom->name.starts_with("Flex")
             ? ". LiteRT's Python packages have no Flex delegate: run the model with TensorFlow's tf.lite.Interpreter, "
               "link libtensorflowlite_flex, or export it with this step written in other operators"
             : "";
}

// From the last node to the first, so that an unpooling can drop its pooling's indices before the pooling is rewritten.
void resolve_in_subgraph(PassContext& context, size_t subgraph, const Patterns& patterns) {
  std::vector<Node*> nodes = node_list(context.model.subgraphs[subgraph]);
  std::erase_if(nodes, [&](const Node* node) { return !is_resolvable(*node, patterns, context.policy); });
  std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    if (node->is_detached()) continue;
    Rewriter& rewriter = context.rewriter(subgraph);
    const Outcome outcome = rewriter.attempt(patterns, *node).outcome;
    // A model that keeps the custom operator does not load at all, so that is the worse choice unless --exact is given.
    const bool may_clamp = !outcome.applied && !context.policy.is_exact();
    if (may_clamp && rewriter.attempt(patterns, *node, true).outcome.applied)
      context.warn(*node,
                   "its input can be infinite, and the builtin that replaces it may turn an infinity into the largest "
                   "float; --exact rules this out");
    else if (!outcome.applied)
      context.warn(*node, cat("it stays a custom operator: ", outcome.reason, advice_on(*node)));
    rewriter.editor().commit();
  }
}

}  // namespace

void check_custom_ops(PassContext& context, const Patterns& patterns) {
  std::vector<std::string> absent = context.policy.kept_custom;
  for (const Graph& graph : context.model.subgraphs)
    for (const Node& node : graph.nodes()) {
      if (node.op != Op::CUSTOM) continue;
      if (node.custom->kind.empty() && !context.policy.keeps(node))
        context.warn(node, cat("opfit does not know the custom operator ", in_quotes(node.custom->name),
                               node.custom->fault.empty() ? "" : cat(" in this form (", node.custom->fault, ")"),
                               ", and keeps it", advice_on(node)));
      if (!node.custom->fault.empty() && is_resolvable(node, patterns, context.policy))
        fail(node.label(), ": ", node.custom->fault);
      std::erase_if(absent, [&](const std::string& name) { return is_custom_named(node, name); });
    }
  for (const std::string& name : absent) context.warn(cat("there is no custom operator ", in_quotes(name), " to keep"));
}

void resolve_custom_ops(PassContext& context, const Patterns& patterns) {
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i) resolve_in_subgraph(context, i, patterns);
}

}  // namespace opfit::transforms

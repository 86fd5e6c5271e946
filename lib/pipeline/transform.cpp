#include "pipeline/transform.hpp"

#include <algorithm>

#include "rewrite/shapes.hpp"

namespace opfit {
namespace {

void rewrite_custom_operators(Graph& graph, size_t subgraph, const TransformOptions& options, Transformation& result) {
  std::vector<Node*> known;
  for (Node& node : graph.nodes())
    if (std::ranges::any_of(options.custom_patterns, [&](const rewrite::Pattern* p) { return p->concerns(node); }))
      known.push_back(&node);
  if (known.empty()) return;

  rewrite::correct_shapes(graph);
  rewrite::Rewriter rewriter(graph, subgraph, result.rewrites);
  for (Node* node : known) {
    if (node->is_detached()) continue;
    rewrite::validate(*node);
    const rewrite::Outcome outcome = rewriter.attempt(options.custom_patterns, *node).outcome;
    if (!outcome.applied) result.warnings.push_back(cat(node->label(), " stays a custom operator: ", outcome.reason));
    rewriter.editor().commit();
  }
}

}  // namespace

Transformation transform(Model& model, const TransformOptions& options) {
  Transformation result;
  for (size_t i = 0; i < model.subgraphs.size(); ++i) rewrite_custom_operators(model.subgraphs[i], i, options, result);

  return result;
}

}  // namespace opfit

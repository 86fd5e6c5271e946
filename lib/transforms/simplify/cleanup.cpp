#include "transforms/simplify/cleanup.hpp"

#include <algorithm>

#include "transforms/patterns.hpp"
#include "transforms/simplify/duplicates.hpp"
#include "transforms/simplify/transposes.hpp"

namespace opfit::transforms {
namespace {

// Limits that only a faulty pattern reaches. They keep it from looping for ever.
constexpr size_t attempts_per_node = 64;
constexpr int max_rounds = 8;

// Applies the first pattern that matches, and returns the nodes to visit again.
std::vector<Node*> simplify(Rewriter& rewriter, Node& node, const CleanupScope& scope) {
  for (const Patterns* patterns : {&cleanup_patterns(), &optimizing_patterns(), &scope.more}) {
    if (patterns == &optimizing_patterns() && !scope.optimizes) continue;
    for (const Pattern* pattern : *patterns)
      if (pattern->concerns(node) && !(scope.precedes_quantization && pattern->harms_quantization))
        if (std::optional<Simplified> done = try_to_simplify(rewriter, *pattern, node, scope)) {
          done->made.insert(done->made.end(), done->users.begin(), done->users.end());
          return std::move(done->made);
        }
  }
  return {};
}

// Visits every node, then the new nodes and their readers, and so on.
void apply_patterns(Rewriter& rewriter, const CleanupScope& scope) {
  std::vector<Node*> wave = node_list(rewriter.graph());
  for (size_t budget = attempts_per_node * wave.size(); !wave.empty() && wave.size() <= budget;) {
    budget -= wave.size();
    std::vector<Node*> next;
    std::unordered_set<const Node*> is_next;
    for (Node* node : wave) {
      if (node->is_detached() || !scope.covers(*node)) continue;
      for (Node* again : simplify(rewriter, *node, scope))
        if (is_next.insert(again).second) next.push_back(again);
      rewriter.editor().commit();
    }
    wave = std::move(next);
  }
}

void drop_dead_nodes(Editor& editor) {
  Tensors outputs;
  for (const Node& node : editor.graph().nodes())
    outputs.insert(outputs.end(), node.outputs().begin(), node.outputs().end());
  editor.sweep(std::move(outputs));
  editor.sweep_unattached();
}

}  // namespace

std::optional<Simplified> try_to_simplify(Rewriter& rewriter, const Pattern& pattern, Node& node,
                                          const CleanupScope& scope) {
  const auto is_acceptable = [&](const Node* other) {
    return !scope.is_acceptable || other->is_detached() || scope.is_acceptable(*other);
  };
  std::vector<Node*> out_of_scope;
  for (const Tensor* input : node.inputs())
    if (input != nullptr && input->producer() != nullptr && !scope.covers(*input->producer()))
      out_of_scope.push_back(input->producer());

  const Rewriter::Mark before = rewriter.mark();
  std::vector<Node*> users = users_to_revisit(node);
  Attempt attempt = rewriter.attempt(pattern, node);
  if (!attempt.outcome.applied) return std::nullopt;
  std::vector<Node*> refused;
  std::ranges::remove_copy_if(users, std::back_inserter(refused), is_acceptable);
  const bool made_fit = std::ranges::all_of(attempt.made, is_acceptable);
  const bool keeps_scope = std::ranges::none_of(out_of_scope, &Node::is_detached);
  if (!keeps_scope || !made_fit || !refused.empty()) {
    // A node that does not fit is a loss only if it, or the node that it replaces, did fit before the rewrite.
    rewriter.roll_back(before);
    if (!keeps_scope || (!made_fit && is_acceptable(&node)) || std::ranges::any_of(refused, is_acceptable))
      return std::nullopt;
    attempt = rewriter.attempt(pattern, node);
  }
  return Simplified{std::move(attempt.made), std::move(users)};
}

bool clean_up(Rewriter& rewriter, const CleanupScope& scope) {
  Editor& editor = rewriter.editor();
  if (scope.whole_graph) drop_dead_nodes(editor);
  bool has_merged = false;
  for (int round = 0; round < max_rounds; ++round) {
    apply_patterns(rewriter, scope);
    const bool has_sunk = (scope.optimizes || !scope.more.empty()) && sink_transposes(rewriter, scope);
    share_equal_constants(editor, scope);
    if (merge_equal_nodes(rewriter, scope) == 0 && !has_sunk) break;
    has_merged = true;
  }
  editor.commit();
  rewriter.set_clean();
  return has_merged;
}

void clean_up_model(PassContext& context, const CleanupScope& scope) {
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
    if ((scope.whole_graph || context.was_edited(i)) && !context.rewriter(i).is_clean())
      clean_up(context.rewriter(i), scope);
}

}  // namespace opfit::transforms

#include "driver/transform.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "rewrite/builder.hpp"
#include "rewrite/stale_shapes.hpp"
#include "targets/legalizer.hpp"
#include "transforms/interface/narrow_io.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/simplify/cleanup.hpp"
#include "transforms/workarounds/overwrites.hpp"

namespace opfit {
namespace {

// Lowering and cleaning up can each open the way for the other. Two rounds are the rule.
constexpr int most_lowering_rounds = 6;

bool goes_by(const Node& node, const std::string& name) {
  return node.op == Op::CUSTOM && !name.empty() && (node.custom->name == name || node.custom->kind == name);
}

// Gives the inputs their shapes, and returns those of them whose fixed dimensions changed.
Tensors apply_input_shapes(Model& model, const std::vector<InputShape>& shapes) {
  const EntryPoint entry = EntryPoint::of(model);
  Tensors resized;
  for (const InputShape& given : shapes) {
    Tensor* input = input_for(given, entry);
    const auto allows = [](Dim stored, Dim size) { return stored == dynamic_dim || stored == size; };
    if (!std::ranges::equal(open_shape(input), given.shape, allows)) resized.push_back(input);
    resize_input(given, entry);
  }
  return resized;
}

class Transformer {
 public:
  Transformer(Model& model, const TransformOptions& options) : model_(model), options_(options) {}

  Transformation run() {
    warn_of_custom_names();
    if (options_.target != nullptr) {
      rewrite::correct_shapes(model_);
      result_.before = targets::assess(model_, *options_.target, options_.lists_calls);
    }
    for (const EntryPoint& entry : entry_points(model_)) entry_subgraphs_.insert(entry.subgraph);
    const Tensors resized = apply_input_shapes(model_, options_.input_shapes);
    const bool needs_shapes =
        !options_.input_shapes.empty() || options_.io_int32 ||
        std::ranges::any_of(model_.subgraphs, [&](const Graph& graph) { return has_rewritable(graph); });
    if (!resized.empty() || (options_.target == nullptr && needs_shapes)) rewrite::correct_shapes(model_, resized);
    for (size_t i = 0; i < model_.subgraphs.size(); ++i) transform_subgraph(i, i == 0 ? resized : Tensors{});
    std::ranges::stable_sort(result_.rewrites, {},
                             [](const rewrite::Rewrite& r) { return std::pair(r.subgraph, r.original_node); });
    if (options_.target != nullptr) assess_result();
    return std::move(result_);
  }

 private:
  bool is_kept(const Node& node) const {
    return std::ranges::any_of(options_.kept_custom, [&](const std::string& name) { return goes_by(node, name); });
  }

  bool is_rewritable(const Node& node) const {
    return node.op == Op::CUSTOM && !is_kept(node) &&
           std::ranges::any_of(options_.custom_patterns, [&](const rewrite::Pattern* p) { return p->concerns(node); });
  }

  bool has_rewritable(const Graph& graph) const {
    return std::ranges::any_of(graph.nodes(), [&](const Node& node) { return is_rewritable(node); });
  }

  void warn_of_custom_names() {
    std::map<std::string, size_t> unknown;
    std::vector<std::string> absent = options_.kept_custom;
    for (const Graph& graph : model_.subgraphs)
      for (const Node& node : graph.nodes()) {
        if (node.op == Op::CUSTOM && node.custom->kind.empty() && !is_kept(node)) ++unknown[node.custom->name];
        std::erase_if(absent, [&](const std::string& name) { return goes_by(node, name); });
      }
    for (const auto& [name, count] : unknown)
      result_.warnings.push_back(
          cat("the custom operator ", in_quotes(name), " is unknown, and is kept (", count_of(count, "node"), ")"));
    for (const std::string& name : absent)
      result_.warnings.push_back(cat("there is no custom operator ", in_quotes(name), " to keep"));
  }

  void transform_subgraph(size_t index, const Tensors& resized) {
    Graph& graph = model_.subgraphs[index];
    const bool whole_graph = options_.target != nullptr || (index == 0 && !options_.input_shapes.empty());
    const bool narrows = options_.io_int32 && entry_subgraphs_.contains(index);
    if (!whole_graph && !narrows && !has_rewritable(graph)) return;

    rewrite::Rewriter rewriter(graph, index, result_.rewrites);
    if (whole_graph) transforms::freeze_shapes(rewriter, resized);

    for (const Node& node : graph.nodes())
      if (is_rewritable(node) && !node.custom->fault.empty()) fail(node.label(), ": ", node.custom->fault);
    if (narrows) transforms::narrow_inputs_and_outputs(rewriter);
    if (options_.target != nullptr) return fit_to_target(rewriter);
    rewrite_custom_operators(rewriter);
    transforms::clean_up(rewriter, {.whole_graph = whole_graph});
    transforms::guard_against_overwrites(rewriter, {.whole_graph = whole_graph});
  }

  // The target's own lowerings get the first try at custom operators. Those left become builtins in the usual way, so
  // that the model at least loads.
  void fit_to_target(rewrite::Rewriter& rewriter) {
    using rewrite::Exactness;
    const targets::Target& target = *options_.target;
    targets::Legalizer legalizer(rewriter, target,
                                 options_.exact ? Exactness::finite_inputs : Exactness::within_rounding);
    const transforms::CleanupScope scope{.whole_graph = true,
                                         .is_acceptable = [&](const Node& node) { return fits(node, target); }};
    const std::function<bool(const Node&)> may_change = [&](const Node& node) { return !is_kept(node); };
    transforms::clean_up(rewriter, scope);
    for (int round = 0; round < most_lowering_rounds; ++round) {
      const bool lowered = legalizer.run(may_change);
      const bool resolved = round == 0 && rewrite_custom_operators(rewriter);
      if (!lowered && !resolved) break;
      transforms::clean_up(rewriter, scope);
    }
    if (target.workaround != nullptr && target.workaround(rewriter)) {
      transforms::clean_up(rewriter, scope);
      target.workaround(rewriter);  // in case the clean-up undid any of it
    }
    transforms::guard_against_overwrites(rewriter, scope, !target.has_fallback);
    for (const Node& node : rewriter.graph().nodes()) obstacles_.push_back(legalizer.obstacle_for(node));
  }

  void assess_result() {
    result_.after = targets::assess(model_, *options_.target, options_.lists_calls);
    for (size_t i = 0; i < obstacles_.size(); ++i) result_.after->nodes[i].obstacle = std::move(obstacles_[i]);
    for (const auto& [pattern, caution] : options_.target->cautions)
      if (std::ranges::count(result_.rewrites, pattern, &rewrite::Rewrite::pattern) > 0)
        result_.warnings.push_back(cat(pattern->name, ": ", caution));
    if (const auto stateless = result_.rewrites_with(&rewrite::Effects::drops_state); !stateless.empty())
      result_.warnings.push_back(cat(stateless.front()->replaced,
                                     stateless.size() > 1 ? cat(" and ", stateless.size() - 1, " more") : "",
                                     ": every run now starts from a zero state. If you feed one sequence over several "
                                     "runs, the results differ; --exact rules this out"));
  }

  // From the end, so that a pooling whose unpooling no longer needs its indices is seen not to need them.
  bool rewrite_custom_operators(rewrite::Rewriter& rewriter) {
    std::vector<Node*> nodes = rewrite::node_list(rewriter.graph());
    std::erase_if(nodes, [&](const Node* node) { return !is_rewritable(*node); });

    std::ranges::reverse(nodes);
    for (Node* node : nodes) {
      if (node->is_detached()) continue;
      const rewrite::Outcome outcome = rewriter.attempt(options_.custom_patterns, *node).outcome;
      if (!outcome.applied)
        result_.warnings.push_back(cat(node->label(), " stays a custom operator: ", outcome.reason));
      rewriter.editor().commit();
    }
    return !nodes.empty();
  }

  Model& model_;
  const TransformOptions& options_;
  Transformation result_;
  std::set<size_t> entry_subgraphs_;
  std::vector<std::string> obstacles_;  // for each node of the result
};

}  // namespace

Transformation transform(Model& model, const TransformOptions& options) { return Transformer(model, options).run(); }

}  // namespace opfit

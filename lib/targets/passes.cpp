#include "targets/passes.hpp"

#include <algorithm>

#include "targets/legalizer.hpp"
#include "transforms/simplify/duplicates.hpp"

namespace opfit::targets {
namespace {

// Lowering and cleaning up can each enable the other. Two rounds are usual.
constexpr int max_lowering_rounds = 6;

void legalize_subgraph(Rewriter& rewriter, const Target& target, const Patterns& lowerings, Obstacles& obstacles) {
  if (target.backend.skips_legalization != nullptr && target.backend.skips_legalization(rewriter.graph())) return;
  const transforms::CleanupScope scope = cleanup_scope(target);
  Legalizer legalizer(rewriter, target, lowerings, obstacles);
  for (int round = 0; round < max_lowering_rounds; ++round) {
    const bool improved = legalizer.improve();
    if (!legalizer.legalize(node_list(rewriter.graph())) && !improved) break;
    clean_up(rewriter, scope);
    legalizer.forget_what_fits();  // a node can stop fitting when its readers go
  }
  if (target.backend.workaround != nullptr && target.backend.workaround(rewriter)) {
    clean_up(rewriter, scope);
    target.backend.workaround(rewriter);  // in case the clean-up undid any of it
    legalizer.forget_what_fits();
    legalizer.legalize(node_list(rewriter.graph()));
    transforms::share_equal_constants(rewriter.editor(), scope);
  }
}

// From the last node to the first, so that an unpooling is lowered while its pooling is still there to be seen.
void lower_custom_nodes(Rewriter& rewriter, const Target& target, const Patterns& lowerings, Obstacles& obstacles) {
  Legalizer legalizer(rewriter, target, lowerings, obstacles);
  legalizer.improve();
  Patterns on_custom = lowerings;
  std::erase_if(on_custom, [](const Pattern* pattern) { return pattern->custom_kind.empty(); });
  std::vector<Node*> nodes = node_list(rewriter.graph());
  std::erase_if(nodes, [&](const Node* node) {
    return std::ranges::none_of(on_custom, [&](const Pattern* pattern) { return pattern->concerns(*node); });
  });
  std::ranges::reverse(nodes);
  legalizer.legalize(nodes);
}

void warn_of_lowerings(PassContext& context, const Target& target) {
  const std::vector<Rewrite>& rewrites = context.log.rewrites;
  for (const auto& [pattern, caution] : target.warnings)
    if (std::ranges::count(rewrites, pattern, &Rewrite::pattern) > 0) context.warn(cat(pattern->name, ": ", caution));
}

}  // namespace

transforms::CleanupScope cleanup_scope(const Target& target) {
  return {.whole_graph = true,
          .optimizes = true,
          .is_acceptable = [&target](const Node& node) { return fits(node, target); },
          .time_of = time_on(target)};
}

std::function<double(const Node&)> time_on(const Target& target) {
  if (!target.costs.cpu) return nullptr;
  return [&target](const Node& node) { return estimated_time(node, placement_of(node, target), target); };
}

void lower_custom_ops(PassContext& context, const Target& target, const Patterns& to_builtins) {
  Patterns lowerings = target.lowerings();
  const auto is_preferred = [&](const Pattern* pattern) { return std::ranges::count(target.preferred, pattern) > 0; };
  lowerings.insert(std::ranges::find_if_not(lowerings, is_preferred), to_builtins.begin(), to_builtins.end());

  const auto is_known_custom = [](const Node& node) { return node.op == Op::CUSTOM && !node.custom->kind.empty(); };
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
    if (std::ranges::any_of(context.model.subgraphs[i].nodes(), is_known_custom))
      lower_custom_nodes(context.rewriter(i), target, lowerings, context.obstacles);
}

void legalize(PassContext& context, const Target& target) {
  const Patterns lowerings = target.lowerings();
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
    legalize_subgraph(context.rewriter(i), target, lowerings, context.obstacles);
  warn_of_lowerings(context, target);
}

}  // namespace opfit::targets

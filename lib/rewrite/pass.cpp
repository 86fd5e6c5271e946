#include "rewrite/pass.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/interrupt.hpp"
#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "rewrite/stale_shapes.hpp"

namespace opfit {
namespace {

// Whether the graph can hand an infinity of its own making to a subgraph, a variable or its caller.
bool makes_infinities(const Graph& graph) {
  FloatRanges ranges(false, false, {});
  const auto is_infinite = [&](const Tensor* tensor) { return tensor != nullptr && ranges.may_be_infinite(tensor); };
  return std::ranges::any_of(graph.outputs(), is_infinite) || std::ranges::any_of(graph.nodes(), [&](const Node& node) {
           return ops::may_have_effects(node) && std::ranges::any_of(node.inputs(), is_infinite);
         });
}

}  // namespace

Rewriter& PassContext::rewriter(size_t subgraph) {
  correct_stale_shapes();
  const auto crosses_calls = [this] {
    if (!makes_infinities_) makes_infinities_ = std::ranges::any_of(model.subgraphs, makes_infinities);
    return makes_infinities_ == true;
  };
  Rewriter& found =
      rewriters_.try_emplace(subgraph, model.subgraphs.at(subgraph), subgraph, log.rewrites, policy, crosses_calls)
          .first->second;
  found.editor().model = &model;
  return found;
}

void PassContext::drop_subgraphs(const std::vector<bool>& is_dropped) {
  for (size_t i = 0; i < is_dropped.size(); ++i) {
    if (!is_dropped[i]) continue;
    rewriters_.erase(i);
    for (const Node& node : model.subgraphs[i].nodes()) obstacles.erase(&node);
    model.subgraphs[i].clear();
  }
  while (is_dropped[model.subgraphs.size() - 1]) model.subgraphs.pop_back();
}

void PassContext::take_graph(size_t subgraph, Model edited) {
  Graph &old = model.subgraphs[subgraph], &graph = edited.subgraphs[subgraph];
  rewriter(subgraph).editor().commit();
  Obstacles moved;
  for (const Node& node : old.nodes())
    if (const auto obstacle = obstacles.extract(&node); obstacle && !node.outputs().empty())
      moved[graph.tensors()[node.output()->id()].producer()] = obstacle.mapped();
  obstacles.merge(moved);
  for (Signature& signature : model.signatures)
    for (auto* ports : {&signature.inputs, &signature.outputs})
      for (SignaturePort& port : *ports)
        if (signature.subgraph == subgraph) port.tensor = &graph.tensors()[port.tensor->id()];
  old = std::move(graph);
}

void PassContext::correct_stale_shapes() {
  if (!std::exchange(shapes_are_corrected_, true)) correct_shapes(model);
}

void run_pass(const Pass& pass, PassContext& context) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const size_t earlier = context.log.rewrites.size();
  allow_interrupt();
  pass.run(context);
  const std::chrono::duration<double, std::milli> taken = Clock::now() - start;

  const std::span<Rewrite> made = std::span(context.log.rewrites).subspan(earlier);
  for (Rewrite& rewrite : made) {
    rewrite.pass = pass.name;
    // The rewriter declines such patterns, but a pass can also edit the graph by hand.
    require(rewrite.pattern->exactness <= context.policy.least, "the pass ", pass.name, " used ", rewrite.pattern->name,
            ", which --exact rules out");
  }
  context.log.passes.push_back({pass.name, made.size(), context.model.operator_count(), taken.count()});
  if (context.checks_invariants)
    within([&] { return cat("the pass ", pass.name, " broke the graph"); }, [&] { ops::verify(context.model); });
}

}  // namespace opfit

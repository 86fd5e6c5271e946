// --max-arena: a better placement, then a better order, then tiles.
#include <algorithm>
#include <map>

#include "ir/copy.hpp"
#include "memory/order.hpp"
#include "ops/work.hpp"
#include "rewrite/builder.hpp"
#include "targets/fit.hpp"
#include "targets/tflite_micro/arena_plan.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"
#include "transforms/tiling/search.hpp"

namespace opfit::targets::micro {
namespace {

using transforms::Tiling;
using transforms::TilingOption;

constexpr size_t max_joined = 10;
constexpr size_t max_tilings_built = 24;  // in each phase, since each takes a search for its placement

size_t least_arena(const Model& model) { return plan_arena(model, tight_offsets(model)).bytes(); }

size_t peak_of_live_bytes(const Model& model) {
  return memory::analyze(memory::ModelSchedule(model, sharing_rules()).schedule).peak_bytes();
}

// Whether the target takes the operators that cut a tensor of this type and rank, pad it and join it again.
bool can_cut(const Type& type, const Target& target) {
  Graph graph;
  Editor editor(graph);
  Builder b(editor);
  Tensor* x = editor.add_tensor("", "", type.with_shape(Shape(type.shape.rank(), 2)));
  graph.add_input(x);
  try {
    b.concatenate(Tensors(max_joined, b.slice(x, 0, 0, 1)), 0);
    b.make(Op::PAD, {x, b.int32s(Integers(2 * type.shape.size(), 1), {x->rank(), 2})});
  } catch (const Error&) {
    return false;
  }
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) { return fits(node, target); });
}

transforms::TilingRules tiling_rules(const Target& target) {
  const auto record_bytes = [](Op op, const Node* node) {
    transforms::RecordBytes bytes{node_record_bytes + tensor_record_bytes + fixed_kernel_bytes(op)};
    for (const size_t each : node != nullptr ? kernel_memory(*node).persistent : std::vector<size_t>())
      bytes.for_channels += aligned(each);
    return bytes;
  };
  const auto cached_can_cut = [&target, known = std::map<std::pair<DType, int>, bool>()](const Tensor& x) mutable {
    const auto [entry, is_new] = known.try_emplace({x.dtype(), x.rank()});
    if (is_new) entry->second = can_cut(x.type, target);
    return entry->second;
  };
  return {sharing_rules(), {arena_alignment, max_joined}, tensor_record_bytes, record_bytes, cached_can_cut};
}

// Builds tilings on copies of the model, and keeps the one with the smallest arena.
class TilingTrials {
 public:
  TilingTrials(const Model& model, const Target& target, size_t arena_bytes)
      : model_(model), target_(target), rules_(tiling_rules(target)), least_(arena_bytes) {}

  // The first tiling that is within the budget, or else the smallest. The tilings that it tries for the smallest do not
  // depend on the budget, so the least arena that is reported can be asked for.
  Tiling choose(size_t budget) {
    const size_t persistent = plan_arena(model_, {}).loading.persistent;
    std::vector<TilingOption> options;
    transforms::search_tilings(model_, rules_, [&](const TilingOption& option) {
      options.push_back(option);
      if (persistent + option.estimated_bytes <= budget && tried_.size() < max_tilings_built) build(option.tiling);
      return least_ <= budget;
    });
    std::ranges::stable_sort(options, {}, &TilingOption::estimated_bytes);
    options.resize(std::min(options.size(), max_tilings_built));
    for (const TilingOption& option : options)
      if (least_ > budget && persistent + option.estimated_bytes < least_) build(option.tiling);
    return best_;
  }

  const transforms::TileLimits& limits() const { return rules_.limits; }

 private:
  void build(const Tiling& tiling) {
    if (std::ranges::count(tried_, tiling) > 0) return;
    Model copy = clone(model_);
    std::vector<Rewrite> unused;
    Rewriter rewriter(copy.subgraphs.front(), 0, unused);
    apply_tiling(rewriter, tried_.emplace_back(tiling), rules_.limits);
    if (!std::ranges::all_of(rewriter.graph().nodes(), [&](const Node& node) { return fits(node, target_); })) return;
    const size_t bytes = least_arena(copy);
    if (bytes < least_) std::tie(least_, best_) = std::tie(bytes, tiling);
  }

  const Model& model_;
  const Target& target_;
  transforms::TilingRules rules_;
  size_t least_;
  Tiling best_;
  std::vector<Tiling> tried_;
};

// Leaves the order as it is unless another has a lower peak.
void improve_order(Model& model) {
  const std::vector<size_t> order = memory::frugal_order(model.subgraphs.front(), sharing_rules());
  Model copy = clone(model);
  memory::reorder(copy.subgraphs.front(), order);
  if (peak_of_live_bytes(copy) < peak_of_live_bytes(model)) memory::reorder(model.subgraphs.front(), order);
}

ops::Cost cost_of(const Graph& graph) {
  ops::Cost total;
  for (const Node& node : graph.nodes()) {
    total.macs += ops::cost_of(node).macs;
    total.elements += ops::size_of_axes(node.outputs().empty() ? nullptr : node.output());
  }
  return total;
}

void shrink(PassContext& context, const Target& target, size_t budget) {
  Model& model = context.model;
  if (least_arena(model) <= budget) return;
  Rewriter& rewriter = context.rewriter(0);
  improve_order(model);
  const size_t untiled = least_arena(model);
  if (untiled <= budget) return;
  TilingTrials trials(model, target, untiled);
  if (const Tiling tiling = trials.choose(budget); !tiling.empty()) apply_tiling(rewriter, tiling, trials.limits());
}

}  // namespace

void fit_arena(PassContext& context, const Target& target) {
  const Model& model = context.model;
  if (first_violation(model, target)) return;
  const Footprint before = footprint_of(model);
  const ops::Cost old_cost = cost_of(model.subgraphs.front());
  if (target.budgets.arena && may_place_tensors(model)) shrink(context, target, *target.budgets.arena);
  const ops::Cost cost = cost_of(model.subgraphs.front());
  const auto growth = [](double from, double to) { return from > 0 ? to / from - 1 : 0; };
  context.log.arena = {before.arena_bytes, before.live_bytes, growth(old_cost.macs, cost.macs),
                       growth(old_cost.elements, cost.elements)};
}

}  // namespace opfit::targets::micro

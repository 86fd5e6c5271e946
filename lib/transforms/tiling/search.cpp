#include "transforms/tiling/search.hpp"

#include <algorithm>
#include <map>

#include "base/interrupt.hpp"
#include "memory/liveness.hpp"
#include "ops/operators.hpp"
#include "ops/work.hpp"
#include "transforms/tiling/estimate.hpp"

namespace opfit::transforms {
namespace {

constexpr size_t max_region_nodes = 48;
constexpr size_t max_uncut_nodes = 3;
constexpr std::array tile_counts{2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 20, 24, 28, 32, 40, 48, 64};
constexpr double bound_step = 0.985;

// A shortest path through the nodes, in their order. A step is a node that stays under the bound as it is, or a tiled
// region, which costs the records that it adds. Estimates are made only when a path needs them, and kept.
class Search {
 public:
  Search(const Model& model, const TilingRules& rules) : estimator_(model.subgraphs.front(), rules) {
    const memory::ModelSchedule run(model, rules.arena);
    live_bytes_ = run.by_node(memory::analyze(run.schedule).live_bytes);
    const auto can_cut = [&](const Tensor* x) { return x->is_constant() || rules.can_cut(*x); };
    for (const Node& node : model.subgraphs.front().nodes()) {
      macs_ += ops::cost_of(node).macs;
      std::vector<std::optional<NodeAxis>>& axes = axes_.emplace_back(tileable_axes(node));
      for (std::optional<NodeAxis>& axis : axes)
        for (size_t i = 0; axis && i < node.inputs().size(); ++i)
          if (!std::ranges::all_of(node.outputs(), can_cut) || (axis->input_axes[i] && !can_cut(node.input(i))))
            axis.reset();
    }
    for (size_t first = 0; first < axes_.size(); ++first) {
      std::vector<Region>& regions = longest_regions_.emplace_back();
      for (const std::optional<NodeAxis>& axis : axes_[first])
        if (axis) regions.push_back(longest_region(first, *axis));
    }
  }

  size_t peak_bytes() const { return live_bytes_.empty() ? 0 : std::ranges::max(live_bytes_); }

  struct Result {
    Tiling tiling;
    size_t peak_bytes = 0;
    size_t record_bytes = 0;
  };

  // Nothing if that takes `max_records` or more. Doubling the work is counted as adding a quarter of the bound.
  std::optional<Result> cheapest(size_t bound, size_t max_records, bool may_recompute) {
    std::vector<Arrival> arrivals(axes_.size() + 1, {.cost = static_cast<double>(max_records)});
    arrivals[0] = {.is_reached = true};
    const Goal goal{bound, may_recompute, static_cast<double>(bound) / 4 / std::max(macs_, 1.0)};
    for (size_t first = 0; first < axes_.size(); ++first) {
      allow_interrupt();
      const Arrival& from = arrivals[first];
      if (!from.is_reached) continue;
      if (live_bytes_[first] <= bound && from.cost < arrivals[first + 1].cost)
        arrivals[first + 1] = {true, from.cost, first, nullptr, {}, {live_bytes_[first]}};
      for (const Region& longest : longest_regions_[first])
        for (size_t end = first + 1; end <= first + longest.size(); ++end)
          if (is_promising(first, end, bound)) try_region(first, end, longest, goal, from.cost, arrivals[end]);
    }
    if (!arrivals.back().is_reached) return std::nullopt;

    Result result;
    for (size_t end = axes_.size(); end > 0; end = arrivals[end].from) {
      const Arrival& arrival = arrivals[end];
      result.peak_bytes = std::max(result.peak_bytes, arrival.estimate.peak_bytes);
      result.record_bytes += arrival.estimate.record_bytes;
      if (arrival.region == nullptr) continue;
      TiledRegion& tiled = result.tiling.emplace_back(TiledRegion{arrival.from, {}, arrival.shape});
      for (size_t i = 0; i < end - arrival.from; ++i) tiled.axes.push_back((*arrival.region)[i]->axis);
    }
    std::ranges::reverse(result.tiling);
    return result;
  }

 private:
  struct Goal {
    size_t bound;
    bool may_recompute;
    double bytes_per_mac;
  };

  // The cheapest way to get to a node.
  struct Arrival {
    bool is_reached = false;
    double cost = 0;
    size_t from = 0;
    const Region* region = nullptr;
    TileShape shape;
    TileEstimate estimate;
  };

  // Each node takes the axis that those before it give to its inputs.
  Region longest_region(size_t first, const NodeAxis& start) const {
    Region region;
    std::map<const Tensor*, int> computed, read;
    for (size_t at = first; at < std::min(first + max_region_nodes, axes_.size()); ++at) {
      const NodeAxis* next = at == first ? &start : nullptr;
      int best = -1;
      for (const std::optional<NodeAxis>& axis : axes_[at])
        if (const int score = axis && at > first ? agreement(*axis, computed, read, start.axis) : -1; score > best)
          std::tie(best, next) = std::pair(score, &*axis);
      if (next == nullptr) break;
      region.push_back(next);
      for (size_t i = 0; i < next->input_axes.size(); ++i)
        if (const std::optional<int> axis = next->input_axes[i]) read[next->node->input(i)] = *axis;
      for (const Tensor* output : next->node->outputs()) computed[output] = next->axis;
    }
    return region;
  }

  // Negative if the node needs more of a tensor than a tile has.
  static int agreement(const NodeAxis& axis, const std::map<const Tensor*, int>& computed,
                       const std::map<const Tensor*, int>& read, int usual_axis) {
    int score = axis.axis == usual_axis ? 1 : 0;
    for (size_t i = 0; i < axis.input_axes.size(); ++i) {
      const Tensor* input = axis.node->inputs()[i];
      if (computed.contains(input) && computed.at(input) != axis.input_axes[i]) return -1;
      if (read.contains(input) && read.at(input) == axis.input_axes[i]) score += 2;
    }
    return score;
  }

  // A region must hold a node that is over the bound. One under it is worth adding only to end at fewer bytes.
  // Two regions do as well as one that goes through a place with no more bytes than either end.
  bool is_promising(size_t first, size_t end, size_t bound) const {
    const auto before = [&](size_t node) { return estimator_.bytes_before(node); };
    for (size_t node = first + max_uncut_nodes; node + max_uncut_nodes <= end; ++node)
      if (before(node) <= std::min(before(first), before(end))) return false;
    const auto is_over = [&](size_t bytes) { return bytes > bound; };
    return before(first) <= bound && before(end) <= bound &&
           (is_over(live_bytes_[first]) || before(first) < before(first + 1)) &&
           (is_over(live_bytes_[end - 1]) || before(end) < before(end - 1)) &&
           std::ranges::any_of(std::span(live_bytes_).subspan(first, end - first), is_over);
  }

  void try_region(size_t first, size_t end, const Region& longest, const Goal& goal, double spent, Arrival& arrival) {
    const Region region(longest.begin(), std::next(longest.begin(), static_cast<ptrdiff_t>(end - first)));
    const Dim rows = std::ranges::max(region, {}, &NodeAxis::length)->length;
    const bool has_choice = goal.may_recompute && std::ranges::any_of(region, [](const NodeAxis* axis) {
                              return axis->has_implicit_padding() && ops::is_layer(*axis->node);
                            });
    const bool shrinks = estimator_.bytes_before(end) < estimator_.bytes_before(first);
    for (const double growth : {1.0, 1.5, 3.0})
      for (const bool recomputes : {false, true}) {
        std::vector<TileEstimate>& known = estimates_[{&longest, end, recomputes, growth}];
        for (size_t i = 0; i < tile_counts.size() && tile_counts[i] <= rows && (has_choice || !recomputes); ++i) {
          const TileShape shape{tile_counts[i], recomputes, shrinks ? growth : 1 / growth};
          if (i == known.size()) {
            if (!is_worth_refining(known, goal.bound, arrival.cost - spent)) break;
            known.push_back(estimator_.estimate(first, region, shape));
          }
          const double cost =
              spent + static_cast<double>(known[i].record_bytes) + known[i].extra_macs * goal.bytes_per_mac;
          if (cost >= arrival.cost) break;
          if (known[i].peak_bytes <= goal.bound) arrival = {true, cost, first, &longest, shape, known[i]};
        }
      }
  }

  // The peak is about a + b / tiles, and the records grow with the tiles. That says how far more tiles can get.
  static bool is_worth_refining(const std::vector<TileEstimate>& known, size_t bound, double affordable) {
    if (known.size() < 3) return affordable > 0;
    const double few = tile_counts[0], many = tile_counts[known.size() - 1];
    const double most =
        std::min<double>(tile_counts.back(), many * affordable / static_cast<double>(known.back().record_bytes + 1));
    const auto peak = static_cast<double>(known.back().peak_bytes);
    const double slope = (static_cast<double>(known[0].peak_bytes) - peak) / (1 / few - 1 / many);
    constexpr double optimism = 1.5;  // rows do not divide evenly
    return peak - optimism * slope * (1 / many - 1 / most) <= static_cast<double>(bound);
  }

  TileEstimator estimator_;
  std::vector<size_t> live_bytes_;  // by node
  double macs_ = 0;
  std::vector<std::vector<std::optional<NodeAxis>>> axes_;  // by node
  std::vector<std::vector<Region>> longest_regions_;        // by first node, one for each axis
  std::map<std::tuple<const Region*, size_t, bool, double>, std::vector<TileEstimate>> estimates_;  // by tile count
};

}  // namespace

void search_tilings(const Model& model, const TilingRules& rules,
                    const std::function<bool(const TilingOption&)>& accepts) {
  constexpr double slack = 1.1;  // a tiling with a higher estimate may leave fewer gaps
  Search search(model, rules);
  std::vector<Tiling> offered;
  for (const bool may_recompute : {false, true}) {
    size_t least = search.peak_bytes();
    for (size_t bound = least; bound > 0;) {
      bound = static_cast<size_t>(bound_step * static_cast<double>(bound));
      const auto result =
          search.cheapest(bound, static_cast<size_t>(slack * static_cast<double>(least)) - bound, may_recompute);
      if (!result) break;
      bound = result->peak_bytes;
      least = std::min(least, bound + result->record_bytes);
      if (std::ranges::count(offered, result->tiling) > 0) continue;
      if (accepts({offered.emplace_back(result->tiling), bound + result->record_bytes})) return;
    }
  }
}

}  // namespace opfit::transforms

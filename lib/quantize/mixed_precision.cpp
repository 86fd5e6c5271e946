#include "quantize/mixed_precision.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/work.hpp"
#include "quantize/int16_forms.hpp"
#include "quantize/ranking.hpp"

namespace opfit::quantizer {
namespace {

// These bound the number of candidates.
constexpr double search_work = 1e9;
constexpr int min_trials = 6, max_trials = 24;

Blocks one_for_each_node(const Blocks& blocks) {
  Blocks singles;
  for (const Block& block : blocks)
    for (const Node* node : block.nodes) {
      Block& single = singles.emplace_back(block);
      single.nodes = {node};
      single.cost /= static_cast<double>(block.nodes.size());
    }
  return singles;
}

// Bisects for the fewest blocks to raise to one precision.
class PrecisionSearch {
 public:
  PrecisionSearch(const Selection& selection, const Goal& goal, Recipe base, Blocks blocks, DType high)
      : selection_(selection), goal_(goal), base_(std::move(base)), high_(high), blocks_(std::move(blocks)) {
    if (high == DType::INT16) drop_nodes([&](const Node* node) { return !has_integer_form(*node, high); });
    const std::vector<const Node*> refused =
        selection.builder().unsupported_nodes(with_precision(base_, blocks_, high));
    drop_nodes([&](const Node* node) { return std::ranges::count(refused, node) > 0; });
    unsupported_ = selection.builder().unsupported_nodes(base_).size();
  }

  // The cheapest that reaches the goal for at most `max_cost`, or else nearly the best that this precision gives.
  std::optional<Candidate> run(double max_cost) {
    constexpr double near = 0.5;  // in dB
    while (!blocks_.empty() && cost_of(blocks_) >= max_cost) blocks_.pop_back();
    base_.state_limit = selection_.with_best_state_limit(with_precision(base_, blocks_, high_)).state_limit;
    raised_ = blocks_;
    best_ = blocks_.empty() ? std::nullopt : make(blocks_);
    if (!best_) return std::nullopt;
    const double most = goal_.slack(best_->quality);
    if (most < 0 && max_cost < INFINITY) return std::nullopt;
    wanted_ = most < 0 ? most - near : 0;

    const double work = ops::stored_work(selection_.builder().model().main());
    int trials = static_cast<int>(std::clamp<double>(search_work / work, min_trials, max_trials));
    for (size_t too_few = 0; too_few + 1 < raised_.size() && trials > 0; --trials) {
      selection_.calibration().report("choosing precisions", blocks_.size() - (raised_.size() - too_few),
                                      blocks_.size());
      const size_t middle = (too_few + raised_.size()) / 2;
      if (!is_enough({blocks_.begin(), blocks_.begin() + static_cast<Dim>(middle)})) too_few = middle;
    }
    prune(trials);
    raised_ = one_for_each_node(raised_);
    prune(trials);
    return std::move(best_);
  }

  double cost() const { return cost_of(raised_); }

 private:
  double cost_of(const Blocks& blocks) const {
    const int extra_bits = bit_width(high_) - bit_width(lowest_precision(selection_.builder().request().mode));
    return std::accumulate(blocks.begin(), blocks.end(), 0.0,
                           [&](double sum, const Block& block) { return sum + extra_bits * block.cost; });
  }

  // Nothing if the conversions between the precisions do not fit the target.
  std::optional<Candidate> make(const Blocks& raised) const {
    const Recipe recipe = with_precision(base_, raised, high_);
    return selection_.builder().unsupported_nodes(recipe).size() > unsupported_
               ? std::nullopt
               : std::optional(selection_.best_of(recipe));
  }

  bool is_enough(const Blocks& raised) {
    std::optional<Candidate> trial = make(raised);
    if (!trial || goal_.slack(trial->quality) < wanted_) return false;
    best_ = std::move(trial);
    raised_ = raised;
    return true;
  }

  void prune(int& trials) {
    for (size_t i = raised_.size(); i-- > 0 && raised_.size() > 1 && trials-- > 0;) {
      Blocks fewer = raised_;
      fewer.erase(fewer.begin() + static_cast<Dim>(i));
      is_enough(fewer);
    }
  }

  void drop_nodes(const std::function<bool(const Node*)>& is_dropped) {
    for (Block& block : blocks_) std::erase_if(block.nodes, is_dropped);
    std::erase_if(blocks_, [](const Block& block) { return block.nodes.empty(); });
  }

  const Selection& selection_;
  const Goal& goal_;
  Recipe base_;
  DType high_;
  Blocks blocks_;
  size_t unsupported_ = 0;
  double wanted_ = 0;  // slack
  Blocks raised_;      // in the best candidate
  std::optional<Candidate> best_;
};

}  // namespace

Candidate raise_precision(const Selection& selection, const Goal& goal, Candidate base,
                          const std::unordered_set<const Node*>& fixed) {
  if (goal.slack(base.quality) >= 0) return base;
  const Mode mode = selection.builder().request().mode;
  Recipe start = base.recipe;
  start.has_fine_ranges = true;
  start.is_plain = false;
  const Blocks blocks = ranked_blocks(selection, start, fixed);

  Candidate best = std::move(base);
  double max_cost = INFINITY;
  for (const DType high : {is_static(mode) ? DType::INT16 : DType::INT8, DType::FLOAT32}) {
    // Weights that need more than 4 bits get 8, and floats only if that is not enough.
    if (bit_width(high) <= bit_width(lowest_precision(mode)) || (!is_static(mode) && max_cost < INFINITY)) continue;
    PrecisionSearch search(selection, goal, start, blocks, high);
    std::optional<Candidate> found = search.run(max_cost);
    if (!found || goal.slack(found->quality) < std::min(0.0, goal.slack(best.quality))) continue;
    best = std::move(*found);
    if (goal.slack(best.quality) >= 0) max_cost = search.cost();
  }
  return best;
}

}  // namespace opfit::quantizer

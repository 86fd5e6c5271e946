#include "quantize/mixed_precision.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "ops/work.hpp"
#include "quantize/int16_forms.hpp"

namespace opfit::quantizer {
namespace {

// These bound the work of the search.
constexpr Dim max_blocks = 160;
constexpr double ranking_work = 4e11;
constexpr size_t min_ranking_samples = 2;
constexpr size_t max_pruned = 16;

// Neighbours, which are raised together.
struct Block {
  std::vector<const Node*> nodes;
  double cost = 0;
  double noise = 0;  // at the outputs, when it alone has the lowest precision
};
using Blocks = std::vector<Block>;

// Where only weights are quantised, the file's size counts. Otherwise the time does.
double cost_of(const Node& node, Mode mode) {
  constexpr double macs_per_value = 8;
  if (!is_static(mode)) return ops::size_of_axes(&compressible_weights(node));
  return ops::cost_of(node).macs + macs_per_value * ops::size_of_axes(node.output());
}

double total_cost(const Blocks& blocks) {
  return std::accumulate(blocks.begin(), blocks.end(), 0.0,
                         [](double sum, const Block& block) { return sum + block.cost; });
}

Recipe with_precision(Recipe recipe, std::span<const Block> blocks, DType precision) {
  for (const Block& block : blocks)
    for (const Node* node : block.nodes) recipe.precisions.set(*node, precision);
  return recipe;
}

// The blocks that can be raised, from the most noise for their cost to the least.
Blocks ranked_blocks(const Selection& selection, const Recipe& base, const std::unordered_set<const Node*>& fixed) {
  const CandidateBuilder& builder = selection.builder();
  const Graph& graph = builder.model().main();
  const DType low = lowest_precision(builder.request().mode);
  Recipe in_float = base;
  std::vector<const Node*> nodes;
  for (const Node& node : graph.nodes()) {
    if (base.precisions.of(node) == low && !fixed.contains(&node) && !sets_port_scale(node, builder.request()))
      nodes.push_back(&node);
    if (base.precisions.quantizes(node)) in_float.precisions.set(node, DType::FLOAT32);
  }
  Blocks blocks;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (i % ceil_div(std::ssize(nodes), max_blocks) == 0) blocks.emplace_back();
    blocks.back().nodes.push_back(nodes[i]);
    blocks.back().cost += cost_of(*nodes[i], builder.request().mode) + 1;
  }

  std::vector<size_t> samples = selection.calibration().split().choosing;
  const auto affordable =
      static_cast<size_t>(ranking_work / (ops::stored_work(graph) * static_cast<double>(blocks.size() + 1)));
  samples.resize(std::min(samples.size(), std::max(affordable, min_ranking_samples)));
  const QualityMeter meter(selection.calibration(), builder.make(in_float), samples);
  for (Block& block : blocks) {
    selection.calibration().report("ranking layers", &block - blocks.data(), blocks.size());
    block.noise = std::pow(10, -meter.measure(builder.make(with_precision(in_float, {&block, 1}, low))).worst / 10);
  }
  std::ranges::stable_sort(blocks, std::greater(), [](const Block& block) { return block.noise / block.cost; });
  return blocks;
}

// The search for one higher precision, with weights rounded to nearest.
class PrecisionSearch {
 public:
  PrecisionSearch(const Selection& selection, const Goal& goal, const Recipe& base, Blocks blocks, DType high)
      : selection_(selection), goal_(goal), base_(base), high_(high), blocks_(std::move(blocks)) {
    if (high == DType::INT16) drop_nodes([&](const Node* node) { return !has_integer_form(*node, high); });
    const std::vector<const Node*> refused = selection.builder().unsupported_nodes(recipe(blocks_));
    drop_nodes([&](const Node* node) { return std::ranges::count(refused, node) > 0; });
    most_slack_ = slack(blocks_);
  }

  Recipe recipe(std::span<const Block> raised) const { return with_precision(base_, raised, high_); }

  // The cheapest blocks that come within `allowance` dB of the goal, or else near to what all of them give.
  Blocks reaching(double allowance) {
    constexpr double near = 0.5;
    const double wanted = std::min(-allowance, most_slack_ - near);
    size_t too_few = 0, enough = blocks_.size();
    while (too_few + 1 < enough) {
      selection_.calibration().report("choosing precisions", blocks_.size() - (enough - too_few), blocks_.size());
      const size_t middle = (too_few + enough) / 2;
      const auto [known, is_new] = slack_by_count_.try_emplace(middle);
      if (is_new) known->second = slack(std::span(blocks_).first(middle));
      (known->second >= wanted ? enough : too_few) = middle;
    }
    return pruned({blocks_.begin(), blocks_.begin() + static_cast<Dim>(enough)}, wanted);
  }

 private:
  double slack(std::span<const Block> raised) const { return goal_.slack(selection_.measure_nearest(recipe(raised))); }

  void drop_nodes(const std::function<bool(const Node*)>& is_dropped) {
    for (Block& block : blocks_) std::erase_if(block.nodes, is_dropped);
    std::erase_if(blocks_, [](const Block& block) { return block.nodes.empty(); });
  }

  // A node between two of low precision gains nothing, and costs two conversions.
  bool is_alone(const Block& block, const Recipe& mix) const {
    const DType low = lowest_precision(selection_.builder().request().mode);
    const auto is_raised = [&](const Node* other) { return other == nullptr || mix.precisions.of(*other) != low; };
    const Node& node = *block.nodes.front();
    return high_ == DType::INT16 && block.nodes.size() == 1 && !node.output()->is_exposed() &&
           std::ranges::none_of(node.output()->uses(), is_raised, &Use::node) &&
           std::ranges::none_of(float_inputs(node),
                                [&](const Tensor* x) { return !x->is_constant() && is_raised(x->producer()); });
  }

  // Tries to do without those that rank lowest, and without those that are alone.
  Blocks pruned(Blocks raised, double wanted) const {
    const size_t count = raised.size();
    for (size_t i = count; i-- > 0 && i + max_pruned >= count && raised.size() > 1;) {
      Blocks fewer = raised;
      fewer.erase(fewer.begin() + static_cast<Dim>(i));
      if (slack(fewer) >= wanted) raised = std::move(fewer);
    }
    std::erase_if(raised, [&, mix = recipe(raised)](const Block& block) { return is_alone(block, mix); });
    return raised;
  }

  const Selection& selection_;
  const Goal& goal_;
  const Recipe& base_;
  DType high_;
  Blocks blocks_;
  double most_slack_ = 0;
  std::map<size_t, double> slack_by_count_;
};

}  // namespace

Candidate raise_precision(const Selection& selection, const Goal& goal, Candidate base,
                          const std::unordered_set<const Node*>& fixed) {
  if (goal.slack(base.quality) >= 0) return base;
  const CandidateBuilder& builder = selection.builder();
  Recipe start = base.recipe;
  start.has_fine_ranges = true;
  start.is_plain = false;
  const size_t unsupported = builder.unsupported_nodes(start).size();
  const Blocks blocks = ranked_blocks(selection, start, fixed);
  // The search skips refitting, which is slow. So it first aims below the goal by what refitting gained for this model.
  const double refitting_gain = std::max(0.0, base.quality.worst - selection.measure_nearest(start).worst);

  const int low_bits = bit_width(lowest_precision(builder.request().mode));
  Candidate best = std::move(base);
  double least_cost = INFINITY;
  for (const DType high : {is_static(builder.request().mode) ? DType::INT16 : DType::INT8, DType::FLOAT32}) {
    // Weights that need more than 4 bits get 8, and floats only if that is not enough.
    if (bit_width(high) <= low_bits || (!is_static(builder.request().mode) && least_cost < INFINITY)) continue;
    PrecisionSearch search(selection, goal, start, blocks, high);
    double last_cost = -1;
    for (const double allowance : {refitting_gain, refitting_gain / 2, 0.0, -1.5, -4.0}) {
      const Blocks raised = search.reaching(allowance);
      const double cost = total_cost(raised) * (bit_width(high) - low_bits);
      if (cost >= least_cost) break;
      if (cost == std::exchange(last_cost, cost) ||
          builder.unsupported_nodes(search.recipe(raised)).size() > unsupported)
        continue;
      Candidate trial = selection.best_of(search.recipe(raised));
      const double slack = goal.slack(trial.quality);
      if (getenv("DBG"))
        fprintf(stderr, "DBG{%s allow %.1f n %zu cost %.2f snr %.1f ag %.3f}\n", cat(high).c_str(), allowance,
                raised.size(), total_cost(raised) / total_cost(blocks), trial.quality.worst,
                trial.quality.agreement.value_or(0));
      if (slack >= 0 || slack > goal.slack(best.quality)) best = std::move(trial);
      if (slack < 0) continue;
      least_cost = cost;
      break;
    }
  }
  return best;
}

}  // namespace opfit::quantizer

#include "quantize/mixed_precision.hpp"

#include <numeric>

namespace opfit::quantizer {
namespace {

// These bound the work of ranking.
constexpr size_t max_blocks = 96;
constexpr size_t ranking_samples = 4;
constexpr size_t max_pruned = 24;

using Block = std::vector<const Node*>;  // neighbours, which are raised together

size_t node_count(const std::vector<Block>& blocks) {
  return std::accumulate(blocks.begin(), blocks.end(), size_t{0},
                         [](size_t n, const Block& b) { return n + b.size(); });
}

Recipe with_precision(Recipe recipe, std::span<const Block> blocks, DType precision) {
  for (const Block& block : blocks)
    for (const Node* node : block) recipe.precisions.set(*node, precision);
  return recipe;
}

// The search for one higher precision.
class PrecisionSearch {
 public:
  PrecisionSearch(const CandidateBuilder& candidates, const Recipe& base, DType high)
      : candidates_(candidates), base_(base), high_(high) {
    Block nodes;
    for (const Node& node : candidates.model().main().nodes())
      if (base.precisions.quantizes(node) && !sets_port_scale(node, candidates.request()) &&
          (high == DType::FLOAT32 || role_of(node, high) != Role::none))
        nodes.push_back(&node);
    const std::vector<const Node*> refused = candidates.unsupported_nodes(with_precision(base, {&nodes, 1}, high));
    std::erase_if(nodes, [&](const Node* node) { return std::ranges::count(refused, node) > 0; });
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (i % ceil_div(std::ssize(nodes), max_blocks) == 0) blocks_.emplace_back();
      blocks_.back().push_back(nodes[i]);
    }
    rank();
  }

  Recipe recipe(std::span<const Block> raised) const { return with_precision(base_, raised, high_); }

  // The fewest blocks that reach the goal with weights rounded to nearest; all, if none do.
  std::vector<Block> reaching(double goal) const {
    const auto reaches = [&](std::span<const Block> raised) {
      return candidates_.measure(candidates_.make(recipe(raised))).worst >= goal;
    };
    size_t too_few = 0, enough = blocks_.size();
    if (!reaches(blocks_)) return blocks_;
    while (too_few + 1 < enough) {
      candidates_.report("choosing precisions", blocks_.size() - (enough - too_few), blocks_.size());
      const size_t middle = (too_few + enough) / 2;
      (reaches(std::span(blocks_).first(middle)) ? enough : too_few) = middle;
    }
    std::vector<Block> raised(blocks_.begin(), blocks_.begin() + static_cast<Dim>(enough));
    for (size_t i = enough; i-- > 0 && i + max_pruned >= enough && raised.size() > 1;) {
      std::vector<Block> fewer = raised;
      fewer.erase(fewer.begin() + static_cast<Dim>(i));
      if (reaches(fewer)) raised = std::move(fewer);
    }
    return raised;
  }

 private:
  // Sorts the blocks by the noise that each causes when it alone has the mode's precision.
  void rank() {
    std::multimap<double, Block> ranked;
    for (const Block& block : blocks_) {
      candidates_.report("ranking layers", ranked.size(), blocks_.size());
      const Recipe alone = with_precision(recipe(blocks_), {&block, 1}, candidates_.mode_precision());
      ranked.emplace(candidates_.measure(candidates_.make(alone), ranking_samples).worst, block);
    }
    std::ranges::transform(ranked, blocks_.begin(), [](const auto& entry) { return entry.second; });
  }

  const CandidateBuilder& candidates_;
  const Recipe base_;
  DType high_;
  std::vector<Block> blocks_;  // the noisiest first
};

}  // namespace

void raise_precision(const CandidateBuilder& candidates, double goal, Recipe& recipe, Model& made) {
  double quality = candidates.measure(made).worst;
  if (quality >= goal) return;
  Recipe base = recipe;
  base.has_fine_ranges = true;
  const size_t unsupported = candidates.unsupported_nodes(base).size();
  // The search skips refitting, which is slow. So it first aims below the goal by what refitting gained for this model.
  const double refitting_gain = std::max(0.0, quality - candidates.measure(candidates.make(base)).worst);
  size_t fewest = SIZE_MAX;
  for (const DType high : {DType::INT16, DType::FLOAT32}) {
    if (high == DType::INT16 && candidates.request().mode != Mode::int8) continue;
    const PrecisionSearch search(candidates, base, high);
    size_t last_tried = 0;
    for (const double allowance : {refitting_gain, refitting_gain / 2, 0.0, -1.0}) {
      const std::vector<Block> raised = search.reaching(goal - allowance);
      const size_t count = node_count(raised);
      if (count >= fewest) break;
      if (count == std::exchange(last_tried, count) ||
          candidates.unsupported_nodes(search.recipe(raised)).size() > unsupported)
        continue;
      Model trial = candidates.make_best(search.recipe(raised));
      const double reached = candidates.measure(trial).worst;
      if (reached >= goal) fewest = count;
      if (reached < goal && reached <= quality) continue;
      recipe = search.recipe(raised);
      made = std::move(trial);
      quality = reached;
    }
  }
}

}  // namespace opfit::quantizer

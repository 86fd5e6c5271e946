#include "transforms/quantize/mixed_precision.hpp"

#include <numeric>

namespace opfit::quantizer {
namespace {

// These bound the work of ranking.
constexpr size_t most_blocks = 96;
constexpr size_t ranking_samples = 4;
constexpr size_t most_pruned = 24;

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
class Raiser {
 public:
  Raiser(const Workshop& workshop, const Recipe& base, DType high) : workshop_(workshop), base_(base), high_(high) {
    Block nodes;
    for (const Node& node : workshop.model().main().nodes())
      if (base.precisions.quantizes(node) && !sets_port_scale(node, workshop.request()) &&
          (high == DType::FLOAT32 || role_of(node, high) != Role::none))
        nodes.push_back(&node);
    const std::vector<const Node*> refused = workshop.misfits(with_precision(base, {&nodes, 1}, high));
    std::erase_if(nodes, [&](const Node* node) { return std::ranges::count(refused, node) > 0; });
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (i % ceil_div(std::ssize(nodes), most_blocks) == 0) blocks_.emplace_back();
      blocks_.back().push_back(nodes[i]);
    }
    rank();
  }

  Recipe recipe(std::span<const Block> raised) const { return with_precision(base_, raised, high_); }

  // The fewest blocks that reach the goal with weights rounded to nearest; all, if none do.
  std::vector<Block> reaching(double goal) const {
    const auto reaches = [&](std::span<const Block> raised) {
      return workshop_.judge(workshop_.make(recipe(raised))).worst >= goal;
    };
    size_t too_few = 0, enough = blocks_.size();
    if (!reaches(blocks_)) return blocks_;
    while (too_few + 1 < enough) {
      workshop_.report("choosing precisions", blocks_.size() - (enough - too_few), blocks_.size());
      const size_t middle = (too_few + enough) / 2;
      (reaches(std::span(blocks_).first(middle)) ? enough : too_few) = middle;
    }
    std::vector<Block> raised(blocks_.begin(), blocks_.begin() + static_cast<Dim>(enough));
    for (size_t i = enough; i-- > 0 && i + most_pruned >= enough && raised.size() > 1;) {
      std::vector<Block> fewer = raised;
      fewer.erase(fewer.begin() + static_cast<Dim>(i));
      if (reaches(fewer)) raised = std::move(fewer);
    }
    return raised;
  }

 private:
  // By the noise that a block makes when it alone has the mode's precision.
  void rank() {
    std::multimap<double, Block> ranked;
    for (const Block& block : blocks_) {
      workshop_.report("ranking layers", ranked.size(), blocks_.size());
      const Recipe alone = with_precision(recipe(blocks_), {&block, 1}, workshop_.mode_precision());
      ranked.emplace(workshop_.judge(workshop_.make(alone), ranking_samples).worst, block);
    }
    std::ranges::transform(ranked, blocks_.begin(), [](const auto& entry) { return entry.second; });
  }

  const Workshop& workshop_;
  const Recipe base_;
  DType high_;
  std::vector<Block> blocks_;  // the noisiest first
};

}  // namespace

void raise_precision(const Workshop& workshop, double goal, Recipe& recipe, Model& made) {
  double quality = workshop.judge(made).worst;
  if (quality >= goal) return;
  Recipe base = recipe;
  base.has_fine_ranges = true;
  const size_t misfits = workshop.misfits(base).size();
  // Refitting is too slow for the search, which assumes at first that it will gain as much as it did here.
  const double refitting_gain = std::max(0.0, quality - workshop.judge(workshop.make(base)).worst);
  size_t fewest = SIZE_MAX;
  for (const DType high : {DType::INT16, DType::FLOAT32}) {
    if (high == DType::INT16 && workshop.request().mode != Mode::int8) continue;
    const Raiser raiser(workshop, base, high);
    size_t last_tried = 0;
    for (const double allowance : {refitting_gain, refitting_gain / 2, 0.0, -1.0}) {
      const std::vector<Block> raised = raiser.reaching(goal - allowance);
      const size_t count = node_count(raised);
      if (count >= fewest) break;
      if (count == std::exchange(last_tried, count) || workshop.misfits(raiser.recipe(raised)).size() > misfits)
        continue;
      Model trial = workshop.make_best(raiser.recipe(raised));
      const double reached = workshop.judge(trial).worst;
      if (reached >= goal) fewest = count;
      if (reached < goal && reached <= quality) continue;
      recipe = raiser.recipe(raised);
      made = std::move(trial);
      quality = reached;
    }
  }
}

}  // namespace opfit::quantizer

#include "quantize/ranking.hpp"

#include <algorithm>

#include "ops/work.hpp"

namespace opfit::quantizer {
namespace {

// These bound the work.
constexpr Dim max_trials = 192;
constexpr double ranking_work = 6e11;
constexpr size_t min_samples = 3;

// Noise that goes once all of these nodes are raised.
struct Source {
  std::vector<const Node*> nodes;
  Roundings roundings;
  double noise = 0;
};

double cost_of(const Node& node, Mode mode) {
  constexpr double macs_per_value = 2;
  if (!is_static(mode)) return ops::size_of_axes(&compressible_weights(node));
  return 1 + ops::cost_of(node).macs + macs_per_value * ops::size_of_axes(node.output());
}

// An input or output stays float, beside a conversion.
const Tensor* stored_form_of(const Tensor& x) {
  if (x.type.is_quantized()) return &x;
  if (x.producer() != nullptr)
    return x.producer()->op == Op::DEQUANTIZE && x.producer()->input()->type.is_quantized() ? x.producer()->input()
                                                                                            : nullptr;
  const auto use = std::ranges::find(x.uses(), Op::QUANTIZE, [](const Use& own) { return own.node->op; });
  return use != x.uses().end() ? use->node->output() : nullptr;
}

// A tensor has 8 bits as long as its writer or any reader does. Rounded weights are left out, since refitting makes
// their noise small.
std::vector<Source> rounded_tensors(const CandidateBuilder& builder, const Recipe& base, const Graph& in_float) {
  const Model made = builder.make(base);
  std::vector<Source> sources;
  for (const Tensor& x : in_float.tensors()) {
    const Tensor* stored = x.dtype() != DType::FLOAT32 || x.is_constant() || !x.is_used()
                               ? nullptr
                               : stored_form_of(made.main().tensors()[x.id()]);
    if (stored == nullptr) continue;
    Source& source = sources.emplace_back(Source{.roundings = {{x.id(), stored->type}}});
    if (x.producer() != nullptr) source.nodes.push_back(builder.original_of(*x.producer(), base));
    for (const Use& use : x.uses()) source.nodes.push_back(builder.original_of(*use.node, base));
  }
  return sources;
}

std::vector<Source> merged_neighbours(const std::vector<Source>& sources) {
  std::vector<Source> merged;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i % ceil_div(std::ssize(sources), max_trials) == 0) merged.emplace_back();
    std::ranges::copy(sources[i].nodes, std::back_inserter(merged.back().nodes));
    merged.back().roundings.insert(sources[i].roundings.begin(), sources[i].roundings.end());
  }
  return merged;
}

// Takes, again and again, the source with the most noise for what its nodes still cost.
Blocks in_greedy_order(std::vector<Source> sources, std::unordered_set<const Node*> open, Mode mode) {
  const auto block_of = [&](const Source& source) {
    Block block;
    for (const Node* node : source.nodes)
      if (open.contains(node) && std::ranges::count(block.nodes, node) == 0)
        block.cost += cost_of(*block.nodes.emplace_back(node), mode);
    return block;
  };
  Blocks blocks;
  while (!sources.empty()) {
    const auto best = std::ranges::max_element(
        sources, {}, [&](const Source& source) { return source.noise / std::max(block_of(source).cost, 1e-9); });
    if (Block block = block_of(*best); !block.nodes.empty())
      for (const Node* node : blocks.emplace_back(std::move(block)).nodes) open.erase(node);
    sources.erase(best);
  }
  return blocks;
}

}  // namespace

Recipe with_precision(Recipe recipe, std::span<const Block> blocks, DType precision) {
  for (const Block& block : blocks)
    for (const Node* node : block.nodes) recipe.precisions.set(*node, precision);
  return recipe;
}

// Each source is tried alone, in a model that is otherwise float.
Blocks ranked_blocks(const Selection& selection, const Recipe& base, const std::unordered_set<const Node*>& fixed) {
  const CandidateBuilder& builder = selection.builder();
  const Graph& graph = builder.model().main();
  const Mode mode = builder.request().mode;
  const DType low = lowest_precision(mode);
  Recipe in_float = base;
  std::unordered_set<const Node*> open;
  std::vector<Source> sources;
  for (const Node& node : graph.nodes()) {
    if (base.precisions.quantizes(node)) in_float.precisions.set(node, DType::FLOAT32);
    if (base.precisions.of(node) != low || fixed.contains(&node) || sets_port_scale(node, builder.request())) continue;
    open.insert(&node);
    sources.push_back({{&node}});
  }
  const Model exact = builder.make(in_float);
  const bool goes_by_tensors = is_static(mode) && low == DType::INT8;
  sources = merged_neighbours(goes_by_tensors ? rounded_tensors(builder, base, exact.main()) : sources);

  std::vector<size_t> samples = selection.calibration().split().choosing;
  const double affordable = ranking_work / (ops::stored_work(graph) * static_cast<double>(sources.size() + 1));
  samples.resize(std::min(samples.size(), std::max(static_cast<size_t>(affordable), min_samples)));
  const QualityMeter meter(selection.calibration(), exact, samples);
  for (Source& source : sources) {
    selection.calibration().report("ranking layers", &source - sources.data(), sources.size());
    source.noise = goes_by_tensors
                       ? meter.varying_noise(exact, source.roundings)
                       : meter.varying_noise(builder.make(with_precision(in_float, Blocks{{source.nodes}}, low)));
  }
  return in_greedy_order(std::move(sources), std::move(open), mode);
}

}  // namespace opfit::quantizer

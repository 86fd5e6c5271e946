#include "quantize/recipe.hpp"

#include <unordered_set>

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "quantize/encoding.hpp"
#include "quantize/equalization.hpp"
#include "quantize/int16_forms.hpp"
#include "quantize/refitting.hpp"

namespace opfit::quantizer {
namespace {

// int16 ranges are doubled, which costs one bit and covers values that calibration did not see.
constexpr float int16_headroom = 2;

bool may_clip(const Tensor& y, const Statistics& statistics) {
  return !y.is_exposed() && ops::activation_of(*y.producer()) != Activation::RELU6 && !statistics[y.id()].is_whole;
}

Statistics with_headroom(const Graph& graph, Statistics statistics) {
  for (const Node& node : graph.nodes())
    for (const Tensor* y : node.outputs())
      for (Range& channel : statistics[y->id()].channels) channel = channel.times(int16_headroom);
  return statistics;
}

bool shares_layer_weights(const Model& model) {
  std::unordered_set<const std::byte*> elsewhere;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      if (&graph != &model.main() && has_compressible_weights(node, Mode::dynamic))
        elsewhere.insert(compressible_weights(node).data.data());
  return std::ranges::any_of(model.main().nodes(), [&](const Node& node) {
    return ops::is_layer(node) && elsewhere.contains(compressible_weights(node).data.data());
  });
}

}  // namespace

bool sets_port_scale(const Node& node, const Request& request) {
  const auto is_input = [](const Tensor* x) { return x->is_input() && !x->is_state_port; };
  const auto is_output = [](const Tensor* y) { return y->is_exposed() && !y->is_state_port; };
  return (request.has_integer_inputs() && std::ranges::any_of(float_inputs(node), is_input)) ||
         (request.has_integer_outputs() && std::ranges::any_of(node.outputs(), is_output));
}

DType lowest_precision(Mode mode) {
  return mode == Mode::int16x8   ? DType::INT16
         : mode == Mode::int4    ? DType::INT4
         : mode == Mode::float16 ? DType::FLOAT16
                                 : DType::INT8;
}

CandidateBuilder::CandidateBuilder(const Model& model, const Model& reference, const Request& request,
                                   const targets::Destination& destination, const Policy& policy,
                                   const Calibration* calibration, Ties ties, WeightCompressor& compressor)
    : model_(model),
      request_(request),
      destination_(destination),
      policy_(policy),
      calibration_(calibration),
      ties_(std::move(ties)),
      compressor_(compressor),
      shares_weights_(is_static(request.mode) && shares_layer_weights(reference)) {
  if (is_static(request.mode))
    statistics_ = calibration != nullptr ? calibration->observe(model)
                                         : Statistics(model.main().tensors().size(), {{{-1, 1}}, false, 0});
}

CandidateBuilder::Equalized& CandidateBuilder::equalized(const Recipe& recipe) const {
  const float strength = shares_weights_ ? 0 : recipe.equalization;
  const std::pair settings(strength, recipe.separates_gates);
  if (last_equalized_ && last_equalized_->settings == settings) return *last_equalized_;
  Equalized& made = last_equalized_.emplace(Equalized{settings, clone(model_), statistics_});
  if (strength == 0) return made;
  Editor editor(made.model.main());
  if (recipe.separates_gates) made.heirs = separate_gates(editor, made.statistics);
  Precisions all;  // so that the gains are the same for every mix of precisions
  for (const Node& node : made.model.main().nodes())
    if (role_of(node, DType::INT8) != Role::none) all.set(node, DType::INT8);
  made.statistics = equalize(editor, all, std::move(made.statistics), strength);
  return made;
}

float CandidateBuilder::state_peak() const {
  Range all;
  for (const auto& [a, b] : ties_.pairs)
    if (b < statistics_.size()) all.include(statistics_[b].range());
  return std::max(-all.low, all.high);
}

Model CandidateBuilder::make(const Recipe& recipe) const {
  Model made = clone(equalized(recipe).model);
  encode(made.main(), recipe);
  return made;
}

void CandidateBuilder::encode(Graph& graph, const Recipe& recipe) const {
  Editor editor(graph);
  if (!is_static(request_.mode)) return compressor_.compress(editor, recipe.precisions);
  Precisions precisions = recipe.precisions;
  for (const auto& [heir, original] : equalized(recipe).heirs)
    precisions.set(*graph.tensors()[heir].producer(), precisions.of(*graph.tensors()[original].producer()));
  RangesByType ranges{ranges_for(graph, recipe, precisions, DType::INT8),
                      ranges_for(graph, recipe, precisions, DType::INT16)};
  expand_int16_activations(editor, precisions, ranges.int16, has_target());
  encode_activations(editor, precisions, ranges);
}

Ranges CandidateBuilder::ranges_for(const Graph& graph, const Recipe& recipe, const Precisions& precisions,
                                    DType dtype) const {
  Equalized& source = equalized(recipe);
  const Statistics statistics = dtype == DType::INT16 ? with_headroom(graph, source.statistics) : source.statistics;
  const Ties ties{ties_.pairs, recipe.state_limit};
  Ranges ranges = needed_ranges(graph, statistics, recipe.has_fine_ranges ? 16 : bit_width(dtype), ties);
  for (size_t id = 0; id < ranges.size() && recipe.is_plain; ++id)
    if (const Range seen = statistics[id].range(); seen.width() < 1e8F) ranges[id] = seen;
  if (recipe.clipping > 0 && dtype == DType::INT8) {
    if (source.histograms.empty())
      source.histograms = observe_histograms(source.model, source.statistics, *calibration_);
    for (const Node& node : graph.nodes())
      for (const Tensor* y : node.outputs())
        if (may_clip(*y, statistics))
          ranges[y->id()] = source.histograms[y->id()].best_range(ranges[y->id()], recipe.clipping);
  }
  return shared_ranges(graph, precisions, std::move(ranges), ties);
}

std::optional<Model> CandidateBuilder::make_refitted(const Recipe& recipe, const std::vector<size_t>& samples) const {
  if (recipe.is_plain || request_.mode == Mode::float16 || has_state(model_) || shares_weights_) return std::nullopt;
  Model made = make(recipe);
  refit_layers(equalized(recipe).model, made, *calibration_, samples);
  return made;
}

const Node* CandidateBuilder::original_of(const Node& node, const Recipe& recipe) const {
  if (node.outputs().empty()) return nullptr;
  const Heirs& heirs = equalized(recipe).heirs;
  const auto heir = std::ranges::find(heirs, node.output()->id(), &Heirs::value_type::first);
  return model_.main().tensors().at(heir != heirs.end() ? heir->second : node.output()->id()).producer();
}

std::vector<const Node*> CandidateBuilder::unsupported_nodes(const Recipe& recipe) const {
  if (!has_target()) return {};
  Model trial = clone(equalized(recipe).model);
  // Each node's origin becomes its position in the float model, to trace what is made from it.
  std::unordered_map<const Node*, size_t> positions{{nullptr, SIZE_MAX}};
  size_t position = 0;
  for (const Node& node : model_.main().nodes()) positions[&node] = position++;
  for (Node& node : trial.main().nodes()) node.origin.node = positions.at(original_of(node, recipe));
  encode(trial.main(), recipe);
  PassContext context(trial, policy_);
  destination_.lower(context);
  std::unordered_set<size_t> left;
  for (const Node& node : trial.main().nodes())
    if (!destination_.takes(node)) left.insert(node.origin.node);
  std::unordered_map<size_t, Dim> float_weights;  // by origin
  for (const Node& node : trial.main().nodes())
    for (const Tensor* x : float_inputs(node))
      if (x->is_constant() && x->rank() > 1) float_weights[node.origin.node] += x->shape().elements();
  std::vector<const Node*> nodes;
  position = 0;
  for (const Node& node : model_.main().nodes()) {
    const bool has_rounded_weights =
        recipe.precisions.quantizes(node) && (!is_static(request_.mode) || ops::is_layer(node));
    if (left.contains(position) ||
        (has_rounded_weights && float_weights[position] >= compressible_weights(node).shape().elements()))
      nodes.push_back(&node);
    ++position;
  }
  return nodes;
}

}  // namespace opfit::quantizer

#include "quantize/recipe.hpp"

#include <numeric>

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "quantize/encoding.hpp"
#include "quantize/refitting.hpp"
#include "transforms/interface/port_types.hpp"

namespace opfit::quantizer {
namespace {

// int16 ranges are doubled, which costs one bit and covers values that calibration did not see.
constexpr float int16_headroom = 2;

void scale_ranges(const Graph& graph, const Recipe& recipe, Statistics& statistics) {
  for (const Node& node : graph.nodes()) {
    const bool is_wide = recipe.precisions.of(node) == DType::INT16;
    const bool is_bounded = ops::activation_of(node) == Activation::RELU6;
    for (const Tensor* y : node.outputs()) {
      if (!is_wide && (y->is_exposed() || is_bounded || statistics[y->id()].is_whole)) continue;
      for (Range& channel : statistics[y->id()].channels)
        channel = channel.times(is_wide ? int16_headroom : recipe.range_factor);
    }
  }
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

CandidateBuilder::CandidateBuilder(const Model& model, const Request& request, const targets::Destination& destination,
                                   const Policy& policy, const Calibration* calibration)
    : model_(model),
      request_(request),
      destination_(destination),
      policy_(policy),
      calibration_(calibration),
      shares_weights_(shares_layer_weights(model)) {
  if (is_static(request.mode)) statistics_ = calibration->observe(model);
}

Statistics CandidateBuilder::equalize_for(const Recipe& recipe, Editor& editor) const {
  return recipe.equalization > 0 && !shares_weights_
             ? equalize(editor, recipe.precisions, statistics_, recipe.equalization)
             : statistics_;
}

Model CandidateBuilder::make(const Recipe& recipe) const {
  Model made = clone(model_);
  encode(made.main(), recipe);
  return made;
}

void CandidateBuilder::encode(Graph& graph, const Recipe& recipe) const {
  Editor editor(graph);
  if (!is_static(request_.mode)) {
    std::vector<Node*> nodes = node_list(graph);
    std::erase_if(nodes, [&](const Node* node) { return !recipe.precisions.quantizes(*node); });
    return compress_weights(editor, nodes, request_.mode);
  }
  Statistics statistics = equalize_for(recipe, editor);
  scale_ranges(graph, recipe, statistics);
  const Ranges needed = needed_ranges(graph, statistics, recipe.has_fine_ranges ? 16 : bit_width(mode_precision()));
  encode_activations(editor, recipe.precisions, shared_ranges(graph, recipe.precisions, needed));
}

Model CandidateBuilder::make_best(const Recipe& recipe) const {
  Model nearest = make(recipe);
  if (!is_static(request_.mode) || has_state(model_) || shares_weights_) return nearest;
  Model exact = clone(model_), refitted = clone(nearest);
  Editor editor(exact.main());
  equalize_for(recipe, editor);
  refit_layers(exact, refitted, *calibration_);
  constexpr double chance = 2;  // in dB: the noise in a measurement on so few samples
  return measure(refitted).mean + chance > measure(nearest).mean ? std::move(refitted) : std::move(nearest);
}

CandidateBuilder::Quality CandidateBuilder::measure(const Model& quantized, size_t max_samples) const {
  std::optional<Model> retyped;
  if (request_.has_integer_inputs() || request_.has_integer_outputs()) {
    PassContext context(retyped.emplace(clone(quantized)), {});
    transforms::set_port_types(context, request_.input_type, request_.output_type);
  }
  const std::vector<double> all = calibration_->measure(model_, retyped ? *retyped : quantized, max_samples);
  std::vector<double> ratios;
  for (size_t i = 0; i < all.size(); ++i)
    if (const Tensor& y = *model_.main().outputs()[i]; y.type.is_real() && !y.is_state_port) ratios.push_back(all[i]);
  if (ratios.empty()) ratios = all;
  if (ratios.empty()) return {};
  return {std::reduce(ratios.begin(), ratios.end()) / static_cast<double>(ratios.size()), std::ranges::min(ratios)};
}

std::vector<const Node*> CandidateBuilder::unsupported_nodes(const Recipe& recipe) const {
  if (!has_target()) return {};
  Model trial = clone(model_);
  size_t position = 0;
  for (Node& node : trial.main().nodes()) node.origin.node = position++;  // to trace what is made from each node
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

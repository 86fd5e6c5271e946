#include "quantize/quantize.hpp"

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "ops/work.hpp"
#include "quantize/encoding.hpp"
#include "quantize/float_operators.hpp"
#include "quantize/layer_weights.hpp"
#include "quantize/mixed_precision.hpp"
#include "quantize/samples.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/metadata/kernel_gaps.hpp"
#include "transforms/patterns.hpp"

namespace opfit::quantizer {
namespace {

constexpr std::string_view only_in_float = "the target has it only in float";

double in_tenths(double value) { return std::round(value * 10) / 10; }

class Quantizer {
 public:
  Quantizer(PassContext& context, const Request& request, const targets::Destination& destination,
            const Calibration* calibration)
      : context_(context),
        original_(clone(context.model)),
        graph_(original_.main()),
        calibration_(calibration),
        candidates_(original_, request, destination, context.policy, calibration),
        recipe_{.precisions = Precisions(graph_), .has_fine_ranges = request.snr_floor() > default_snr_floor} {}

  QuantizationRecord run() {
    const Request& request = candidates_.request();
    choose_precisions();
    if (is_static(request.mode)) keep_custom_operators_float();
    keep_unsupported_float();
    if (is_static(request.mode)) keep_output_assembly_float();
    if (is_static(request.mode)) keep_wide_ranges_float();
    Model made = request.mode == Mode::int8 ? choose_ranges() : candidates_.make_best(recipe_);
    if (calibration_ != nullptr && request.snr_floor() > no_snr_floor)
      raise_precision(candidates_, request.snr_floor(), recipe_, made);

    context_.take_main_graph(std::move(made));
    QuantizationRecord record = describe();
    quantize_other_subgraphs(record);
    if (calibration_ != nullptr) {
      record.samples = calibration_->samples().count;
      record.held_out = calibration_->held_out();
      record.skipped_files = calibration_->samples().skipped_files;
    }
    return record;
  }

 private:
  // A custom operator that cannot be replaced with builtins must keep the types that its options name.
  void keep_custom_operators_float() {
    if (std::ranges::count(graph_.nodes(), Op::CUSTOM, &Node::op) == 0) return;
    Model trial = clone(original_);
    PassContext resolving(trial, context_.policy);
    transforms::resolve_custom_ops(resolving, transforms::custom_operator_patterns());
    for (const Node& node : trial.main().nodes())
      if (node.op == Op::CUSTOM && has_float_operand(node))
        if (const size_t id = node.output()->id(); id < graph_.tensors().size())
          keep_float(*graph_.tensors()[id].producer(), "it stays a custom operator");
  }

  void choose_precisions() {
    const Mode mode = candidates_.request().mode;
    if (is_static(mode)) reasons_ = unquantizable_nodes(graph_, candidates_.statistics(), candidates_.mode_precision());
    for (const Node& node : graph_.nodes())
      if (is_static(mode) ? has_float_operand(node) && node.op != Op::QUANTIZE && !reasons_.contains(&node)
                          : has_compressible_weights(node, mode))
        recipe_.precisions.set(node, candidates_.mode_precision());
  }

  void keep_float(const Node& node, const std::string& reason) {
    recipe_.precisions.set(node, DType::FLOAT32);
    reasons_.try_emplace(&node, reason);
  }

  // Keeping a node in float adds a QUANTIZE or DEQUANTIZE that may not fit either, so this takes several rounds.
  void keep_unsupported_float() {
    const std::vector<const Node*> listed = candidates_.unsupported_nodes({Precisions(graph_)});
    const std::unordered_set<const Node*> unfit_in_float(listed.begin(), listed.end());
    constexpr int max_rounds = 8;
    for (int round = 0; round < max_rounds; ++round) {
      std::vector<const Node*> nodes = candidates_.unsupported_nodes(recipe_);
      std::erase_if(nodes, [&](const Node* node) {
        return unfit_in_float.contains(node) || !recipe_.precisions.quantizes(*node);
      });
      if (nodes.empty()) break;
      for (const Node* node : nodes) keep_float(*node, std::string(only_in_float));
    }
  }

  void keep_output_assembly_float() {
    const OutputAssembly assembly = uneven_output_assembly(graph_, candidates_.statistics());
    if (assembly.nodes.empty()) return;
    Recipe with_floats = recipe_;
    for (const Node* node : assembly.nodes) with_floats.precisions.set(*node, DType::FLOAT32);
    const bool is_float = !candidates_.request().has_integer_outputs();
    if (is_float && candidates_.unsupported_nodes(with_floats).size() <= candidates_.unsupported_nodes(recipe_).size())
      for (const Node* node : assembly.nodes) keep_float(*node, "the parts of its output keep scales of their own");
    else
      context_.warn(*assembly.worst, cat(is_float ? "the target" : "the output's type",
                                         " needs one scale for all its parts, so the smallest loses ",
                                         std::min<double>(in_tenths(std::log2(assembly.spread)),
                                                          bit_width(candidates_.mode_precision())),
                                         " of its ", bit_width(candidates_.mode_precision()),
                                         " bits; make the parts outputs of their own with --until"));
  }

  void keep_wide_ranges_float() {
    constexpr double min_gain = 3;  // in dB, to be worth float operators
    std::vector<const Node*> nodes = wide_range_nodes(graph_, candidates_.statistics());
    std::erase_if(nodes, [&](const Node* node) {
      return !recipe_.precisions.quantizes(*node) || sets_port_scale(*node, candidates_.request());
    });
    Recipe with_floats = recipe_;
    for (const Node* node : nodes) with_floats.precisions.set(*node, DType::FLOAT32);
    if (nodes.empty() ||
        candidates_.unsupported_nodes(with_floats).size() > candidates_.unsupported_nodes(recipe_).size())
      return;
    if (candidates_.measure(candidates_.make(with_floats)).worst <
        candidates_.measure(candidates_.make(recipe_)).worst + min_gain)
      return;
    for (const Node* node : nodes) keep_float(*node, "a logarithm, root or division needs its small values");
  }

  // Tries pairs of equalisation strength and range factor, the likeliest first. A large model gets only the first few.
  Model choose_ranges() {
    constexpr std::array<std::pair<float, float>, 5> settings{
        {{0.8F, 1}, {0, 0.9F}, {0.5F, 0.88F}, {0.9F, 0.85F}, {0.3F, 1}}};
    constexpr double work_budget = 2.4e9;
    constexpr double margin = 0.5;  // in dB, for a later setting to win by more than chance
    const bool can_measure = calibration_->held_out() > 0;
    const double affordable =
        can_measure ? std::clamp<double>(work_budget / ops::stored_work(graph_), 2, settings.size()) : 1;
    std::optional<Model> best;
    double best_quality = 0;
    for (const auto& [equalization, factor] : std::span(settings).first(static_cast<size_t>(affordable))) {
      // With too few samples to hold any out, the ranges of single channels are too unreliable to equalise by.
      const Recipe other{recipe_.precisions, can_measure ? equalization : 0, factor, recipe_.has_fine_ranges};
      Model made = candidates_.make_best(other);
      const double quality = candidates_.measure(made).mean;
      if (best && quality < best_quality + margin) continue;
      best = std::move(made);
      best_quality = quality;
      recipe_ = other;
    }
    return std::move(best).value();
  }

  // Weights that are shared with the main subgraph get the same encoding as there, so that the file holds them once.
  void quantize_other_subgraphs(QuantizationRecord& record) {
    const Request& request = candidates_.request();
    const Mode mode = is_static(request.mode) ? Mode::dynamic : request.mode;
    std::unordered_map<const std::byte*, bool> is_rounded;
    std::set<Op> float_on_target;
    for (const Node& node : graph_.nodes()) {
      if (original_.subgraphs.size() == 1 || !has_compressible_weights(node, mode)) continue;
      is_rounded[compressible_weights(node).data.data()] = recipe_.precisions.quantizes(node);
      if (reasons_.contains(&node) && reasons_.at(&node) == only_in_float) float_on_target.insert(node.op);
    }
    const auto is_chosen = [&](const Node& node) {
      if (!has_compressible_weights(node, mode)) return false;
      const auto shared = is_rounded.find(compressible_weights(node).data.data());
      if (is_static(request.mode)) return shared != is_rounded.end() && shared->second && !candidates_.has_target();
      return shared != is_rounded.end() ? shared->second : !float_on_target.contains(node.op);
    };
    for (size_t i = 0; i < context_.model.subgraphs.size(); ++i) {
      if (i == original_.main_index()) continue;
      std::vector<Node*> nodes;
      for (Node& node : context_.model.subgraphs[i].nodes())
        if (is_chosen(node))
          nodes.push_back(&node);
        else if (is_static(request.mode) && has_float_operand(node))
          record.exceptions.push_back({node.label(), DType::FLOAT32, "only the main subgraph is calibrated"});
      compress_weights(context_.rewriter(i).editor(), nodes, mode);
      record.quantized += nodes.size();
    }
  }

  QuantizationRecord describe() const {
    QuantizationRecord record;
    for (const Node& node : graph_.nodes()) {
      const DType precision = recipe_.precisions.of(node);
      const Mode mode = candidates_.request().mode;
      if (precision == candidates_.mode_precision())
        ++record.quantized;
      else if (reasons_.contains(&node))
        record.exceptions.push_back({node.label(), precision, reasons_.at(&node)});
      else if (is_static(mode) ? has_float_operand(node) && node.op != Op::QUANTIZE
                               : has_compressible_weights(node, mode))
        record.exceptions.push_back({node.label(), precision,
                                     candidates_.request().min_snr
                                         ? "--min-snr needs it"
                                         : cat("the outputs need it to reach ", default_snr_floor, " dB")});
      if (is_static(mode) && precision == DType::FLOAT32 && role_of(node, DType::INT8) == Role::layer) {
        const Range input = candidates_.statistics()[node.input(In::data)->id()].range();
        record.float_layers.push_back({node.output()->name, std::max(-input.low, input.high) / INT8_MAX,
                                       std::ranges::max(LayerWeights(node).scales())});
      }
    }
    return record;
  }

  PassContext& context_;
  const Model original_;
  const Graph& graph_;
  const Calibration* calibration_;
  CandidateBuilder candidates_;
  Recipe recipe_;
  std::unordered_map<const Node*, std::string> reasons_;  // for staying float
};

}  // namespace

void quantize(PassContext& context, Request request, const targets::Destination& destination) {
  if (request.mode == Mode::int4 && !request.allows_blocks) {
    context.warn(cat("int4 weights need TensorFlow Lite 2.", transforms::first_with_blocks,
                     ", so the weights are int8, as with --quantize dynamic"));
    request.mode = Mode::dynamic;
  }
  std::optional<Calibration> calibration;
  if (request.open_samples) calibration.emplace(request, calibration_samples(context, request));
  if (calibration && !calibration->samples().warning.empty()) context.warn(calibration->samples().warning);
  require(calibration || !is_static(request.mode), "this quantisation needs calibration data");
  QuantizationRecord& record = context.log.quantization.emplace(
      Quantizer(context, request, destination, calibration ? &*calibration : nullptr).run());
  for (const auto& [name, mode] : modes_by_name())
    if (mode == request.mode) record.mode = name;
  if (record.quantized > 0 ||
      std::ranges::count(record.exceptions, DType::INT16, &QuantizationRecord::Exception::precision) > 0)
    return;
  const bool is_undone =
      std::ranges::count(record.exceptions, only_in_float, &QuantizationRecord::Exception::reason) > 0;
  if (is_undone && request.mode != Mode::int8)
    context.log.refusals.push_back({cat(
        "the output cannot hold this model's layers as ", record.mode,
        ", and would have them in float32 again; use --quantize int8 with --calibration, or leave out --quantize")});
  else
    context.warn(is_undone && !record.float_layers.empty()
                     ? "the layers stay float; --report gives the scales that a device needs to quantise them itself"
                     : "nothing was quantised");
}

const std::map<std::string, Mode>& modes_by_name() {
  static const std::map<std::string, Mode> modes{{"int8", Mode::int8},
                                                 {"int16x8", Mode::int16x8},
                                                 {"dynamic", Mode::dynamic},
                                                 {"float16", Mode::float16},
                                                 {"int4", Mode::int4}};
  return modes;
}

}  // namespace opfit::quantizer

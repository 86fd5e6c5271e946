#include "quantize/graph_quantizer.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/copy.hpp"
#include "ops/work.hpp"
#include "quantize/float_operators.hpp"
#include "quantize/int16_forms.hpp"
#include "quantize/layer_weights.hpp"
#include "quantize/mixed_precision.hpp"
#include "transforms/custom_ops/resolve.hpp"
#include "transforms/patterns.hpp"

namespace opfit::quantizer {
namespace {

double in_tenths(double value) { return std::round(value * 10) / 10; }

class GraphQuantizer {
 public:
  GraphQuantizer(Job& job, const Model& model, const Model& reference, const Request& request,
                 const Calibration* calibration, Ties ties)
      : job_(job),
        model_(model),
        reference_(reference),
        graph_(model.main()),
        request_(request),
        low_(lowest_precision(request.mode)),
        builder_(model, reference, request, job.destination, job.policy, calibration, std::move(ties), job.compressor),
        selection_(calibration != nullptr ? std::make_unique<Selection>(builder_, *calibration, reference) : nullptr),
        recipe_{.has_fine_ranges = request.snr_floor() > default_snr_floor} {}

  Candidate run() {
    choose_precisions();
    if (is_static(request_.mode)) keep_custom_operators_float();
    keep_unsupported_float();
    if (is_static(request_.mode)) keep_output_assembly_float();
    if (is_static(request_.mode)) keep_wide_ranges_float();
    apply_pins();
    Candidate best = !selection_                ? Candidate{recipe_, builder_.make(recipe_)}
                     : is_static(request_.mode) ? selection_->with_best_ranges(recipe_)
                                                : selection_->best_of(recipe_);
    if (selection_) best = with_enough_precision(std::move(best));
    record(best);
    return best;
  }

 private:
  // A custom operator that cannot be replaced with builtins must keep the types that its options name.
  void keep_custom_operators_float() {
    if (std::ranges::count(graph_.nodes(), Op::CUSTOM, &Node::op) == 0) return;
    Model trial = clone(model_);
    PassContext resolving(trial, job_.policy);
    transforms::resolve_custom_ops(resolving, transforms::custom_operator_patterns());
    for (const Node& node : trial.main().nodes())
      if (node.op == Op::CUSTOM && has_float_operand(node))
        if (const size_t id = node.output()->id(); id < graph_.tensors().size())
          keep_float(*graph_.tensors()[id].producer(), "it stays a custom operator");
  }

  void choose_precisions() {
    const Mode mode = request_.mode;
    if (is_static(mode)) reasons_ = unquantizable_nodes(graph_, builder_.statistics(), low_);
    for (const Node& node : graph_.nodes()) {
      if (!is_quantizable(node, mode) || reasons_.contains(&node)) continue;
      recipe_.precisions.set(node, low_);
      if (request_.is_per_tensor) recipe_.precisions.set_per_tensor(node);
    }
  }

  void keep_float(const Node& node, const std::string& reason) {
    recipe_.precisions.set(node, DType::FLOAT32);
    reasons_.try_emplace(&node, reason);
  }

  void use_one_scale_where_needed() {
    const std::vector<const Node*> refused = builder_.unsupported_nodes(recipe_);
    Recipe trial = recipe_;
    for (const Node* node : refused)
      if (ops::is_layer(*node)) trial.precisions.set_per_tensor(*node);
    if (std::ranges::none_of(refused, [](const Node* node) { return ops::is_layer(*node); })) return;
    const std::vector<const Node*> still_refused = builder_.unsupported_nodes(trial);
    for (const Node* node : refused)
      if (ops::is_layer(*node) && std::ranges::count(still_refused, node) == 0)
        recipe_.precisions.set_per_tensor(*node);
  }

  // Keeping a node in float adds a QUANTIZE or DEQUANTIZE that may not fit either, so this takes several rounds.
  void keep_unsupported_float() {
    use_one_scale_where_needed();
    const std::vector<const Node*> listed = builder_.unsupported_nodes({});
    const std::unordered_set<const Node*> unfit_in_float(listed.begin(), listed.end());
    constexpr int max_rounds = 8;
    for (int round = 0; round < max_rounds; ++round) {
      std::vector<const Node*> nodes = builder_.unsupported_nodes(recipe_);
      std::erase_if(nodes, [&](const Node* node) {
        return unfit_in_float.contains(node) || !recipe_.precisions.quantizes(*node);
      });
      if (nodes.empty()) break;
      for (const Node* node : nodes) {
        keep_float(*node, std::string(only_in_float));
        job_.float_on_target.insert(node->op);
      }
    }
  }

  void keep_output_assembly_float() {
    const OutputAssembly assembly = uneven_output_assembly(graph_, builder_.statistics());
    if (assembly.nodes.empty()) return;
    Recipe with_floats = recipe_;
    for (const Node* node : assembly.nodes) with_floats.precisions.set(*node, DType::FLOAT32);
    const bool is_float = !request_.has_integer_outputs();
    if (is_float && builder_.unsupported_nodes(with_floats).size() <= builder_.unsupported_nodes(recipe_).size())
      for (const Node* node : assembly.nodes) keep_float(*node, "the parts of its output keep scales of their own");
    else
      job_.warnings.push_back({assembly.worst->label(),
                               cat(is_float ? "the target" : "the output's type",
                                   " needs one scale for all its parts, so the smallest loses ",
                                   std::min<double>(in_tenths(std::log2(assembly.spread)), bit_width(low_)), " of its ",
                                   bit_width(low_), " bits; make the parts outputs of their own with --until")});
  }

  void keep_wide_ranges_float() {
    constexpr double min_gain = 3;  // in dB, to be worth float operators
    std::vector<const Node*> nodes = wide_range_nodes(graph_, builder_.statistics());
    std::erase_if(nodes, [&](const Node* node) {
      return !recipe_.precisions.quantizes(*node) || sets_port_scale(*node, request_);
    });
    Recipe with_floats = recipe_;
    for (const Node* node : nodes) with_floats.precisions.set(*node, DType::FLOAT32);
    if (nodes.empty() || builder_.unsupported_nodes(with_floats).size() > builder_.unsupported_nodes(recipe_).size())
      return;
    if (selection_->measure_nearest(with_floats).worst < selection_->measure_nearest(recipe_).worst + min_gain) return;
    for (const Node* node : nodes) keep_float(*node, "a logarithm, root or division needs its small values");
  }

  void apply_pins() {
    for (const Node& node : graph_.nodes())
      for (size_t i = 0; i < request_.pins.size() && is_quantizable(node, request_.mode); ++i) {
        const auto& [pattern, precision] = request_.pins[i];
        const auto matches = [glob = pattern](const std::string& name) {
          return name == glob || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
        };
        if (!matches(node.output()->name) && !matches(node.op_name())) continue;
        job_.used_pins.insert(i);
        if (is_static(request_.mode) && precision != DType::FLOAT32 && !has_integer_form(node, precision)) {
          job_.warnings.push_back(
              {node.label(), cat("it has no ", precision, " kernel, so --precision leaves it as it is")});
          continue;
        }
        recipe_.precisions.set(node, precision);
        reasons_[&node] = "--precision asks for it";
        pinned_.insert(&node);
      }
  }

  // The floors are tested on the held-out samples. If they fail there, the aim is raised.
  Candidate with_enough_precision(Candidate base) const {
    constexpr int max_attempts = 3;
    constexpr double min_step = 1, max_step = 6;  // in dB
    const Goal floor{request_.snr_floor(), request_.min_agreement};
    const double margin =
        selection_->calibration().is_series() ? 6 : 0.5;  // in dB, so that new inputs reach the aim too
    Goal aim = floor;
    if (request_.mode == Mode::automatic && !request_.min_snr && !request_.min_agreement)
      aim = selection_->task() == Task::classification ? Goal{floor.snr, auto_agreement} : Goal{auto_snr + margin};
    if (aim.snr <= no_snr_floor && !aim.agreement) return selection_->with_all_samples(std::move(base));

    const Calibration& calibration = selection_->calibration();
    const auto reaching = [&](const Goal& goal) {
      return selection_->with_all_samples(raise_precision(
          *selection_, goal, {base.recipe, clone(base.model), base.quality, base.is_refitted}, pinned_));
    };
    Candidate best = reaching(aim);
    constexpr double safe_slack = 6;
    if (calibration.split().held_out.empty() || (!floor.agreement && floor.slack(best.quality) > safe_slack))
      return best;
    const QualityMeter held_out(calibration, reference_, calibration.split().held_out);
    for (int attempt = 1; attempt < max_attempts && aim.slack(best.quality) >= 0; ++attempt) {
      const double missing = -floor.slack(selection_->measure(best.model, held_out));
      if (missing <= 0) break;
      aim = {best.quality.worst + std::clamp(missing + min_step / 2, min_step, max_step)};
      best = reaching(aim);
    }
    return best;
  }

  std::string why_raised() const {
    if (request_.min_snr > no_snr_floor || request_.min_agreement)
      return request_.min_agreement ? "--min-agreement needs it" : "--min-snr needs it";
    return request_.mode == Mode::automatic ? "the accuracy needs it"
                                            : cat("the outputs need it to reach ", default_snr_floor, " dB");
  }

  void record(const Candidate& made) {
    QuantizationRecord& record = job_.record;
    const Precisions& precisions = made.recipe.precisions;
    for (const Node& node : graph_.nodes()) {
      if (!is_quantizable(node, request_.mode)) continue;
      const DType precision = precisions.of(node);
      job_.macs += ops::cost_of(node).macs;
      if (precision == low_) {
        ++record.quantized;
        job_.low_macs += ops::cost_of(node).macs;
      } else {
        record.is_mixed |= !reasons_.contains(&node);
        record.exceptions.push_back(
            {node.label(), precision, reasons_.contains(&node) ? reasons_.at(&node) : why_raised()});
      }
      if (!ops::is_layer(node)) continue;
      if (!is_static(request_.mode) && precisions.quantizes(node) && precision != DType::FLOAT16)
        job_.compressor.adopt(node, *made.model.main().tensors()[node.output()->id()].producer(), precisions);
      if (is_static(request_.mode) && precision == DType::FLOAT32 && role_of(node, DType::INT8) == Role::layer) {
        const Range input = builder_.statistics()[node.input(In::data)->id()].range();
        record.float_layers.push_back({node.output()->name, std::max(-input.low, input.high) / INT8_MAX,
                                       std::ranges::max(LayerWeights(node).scales())});
      }
    }
  }

  Job& job_;
  const Model& model_;
  const Model& reference_;
  const Graph& graph_;
  const Request& request_;
  DType low_;
  CandidateBuilder builder_;
  std::unique_ptr<Selection> selection_;  // if there are samples
  Recipe recipe_;
  std::unordered_map<const Node*, std::string> reasons_;  // for another precision than the mode's
  std::unordered_set<const Node*> pinned_;
};

}  // namespace

bool is_quantizable(const Node& node, Mode mode) {
  return is_static(mode) ? has_float_operand(node) && node.op != Op::QUANTIZE : has_compressible_weights(node, mode);
}

Candidate quantize_graph(Job& job, const Model& model, const Model& reference, const Request& request,
                         const Calibration* calibration, Ties ties) {
  return GraphQuantizer(job, model, reference, request, calibration, std::move(ties)).run();
}

// Whether a layer fits can depend on its scales, and whether a call does on its subgraph, so those prove nothing.
std::optional<Model> unfit_whatever_the_samples(const Job& job, const Model& model, const Request& request) {
  const Graph& graph = model.main();
  WeightCompressor unused;
  const CandidateBuilder builder(model, model, request, job.destination, job.policy, nullptr, {}, unused);
  const auto all_in = [&](DType precision) {
    Recipe recipe;
    for (const Node& node : graph.nodes())
      if (precision != DType::FLOAT32 && is_quantizable(node, request.mode) && has_integer_form(node, precision))
        recipe.precisions.set(node, precision);
    return recipe;
  };
  std::vector<const Node*> unfit = builder.unsupported_nodes(all_in(lowest_precision(request.mode)));
  std::erase_if(unfit, [](const Node* node) { return ops::is_layer(*node) || ops::may_have_effects(*node); });
  for (const DType precision : {DType::FLOAT32, DType::INT16}) {
    if (unfit.empty()) break;
    const std::vector<const Node*> also = builder.unsupported_nodes(all_in(precision));
    std::erase_if(unfit, [&](const Node* node) { return std::ranges::count(also, node) == 0; });
  }
  return unfit.empty() ? std::nullopt : std::optional(builder.make(all_in(lowest_precision(request.mode))));
}

}  // namespace opfit::quantizer

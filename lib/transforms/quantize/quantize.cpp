#include "transforms/quantize/quantize.hpp"

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "transforms/quantize/encoding.hpp"
#include "transforms/quantize/float_operators.hpp"
#include "transforms/quantize/layer_weights.hpp"
#include "transforms/quantize/mixed_precision.hpp"

namespace opfit::quantizer {
namespace {

using rewrite::PassContext;
using rewrite::QuantizationRecord;

double in_tenths(double value) { return std::round(value * 10) / 10; }

class Quantizer {
 public:
  Quantizer(PassContext& context, const Request& request, const Calibration* calibration)
      : context_(context),
        original_(clone(context.model)),
        graph_(original_.main()),
        calibration_(calibration),
        workshop_(original_, request, calibration),
        recipe_{Precisions(graph_)} {}

  QuantizationRecord run() {
    const Request& request = workshop_.request();
    choose_precisions();
    spare_what_only_fits_in_float();
    if (is_static(request.mode)) spare_output_assembly();
    if (request.mode == Mode::int8) choose_ranges();
    Model made = workshop_.make_best(recipe_);
    if (request.min_snr) raise_precision(workshop_, *request.min_snr, recipe_, made);

    // The same recipe makes the same tensors, so the refitted ones can be taken over by their ids.
    workshop_.apply(recipe_, context_.rewriter(0).editor());
    for (Tensor& tensor : context_.model.main().tensors())
      if (const Tensor& best = made.main().tensors().at(tensor.id()); !tensor.is_retired() && tensor.is_constant())
        std::tie(tensor.type, tensor.data) = std::tie(best.type, best.data);
    QuantizationRecord record = describe();
    quantize_other_subgraphs(record);
    if (calibration_ != nullptr) add_quality(record);
    return record;
  }

 private:
  void choose_precisions() {
    const Mode mode = workshop_.request().mode;
    if (is_static(mode)) reasons_ = unquantizable_nodes(graph_, workshop_.statistics(), workshop_.mode_precision());
    for (const Node& node : graph_.nodes())
      if (is_static(mode) ? has_float_operand(node) && node.op != Op::QUANTIZE && !reasons_.contains(&node)
                          : has_compressible_weights(node, mode))
        recipe_.precisions.set(node, workshop_.mode_precision());
  }

  void keep_float(const Node& node, std::string reason) {
    recipe_.precisions.set(node, DType::FLOAT32);
    reasons_.try_emplace(&node, std::move(reason));
  }

  // Each round can leave a new conversion that does not fit.
  void spare_what_only_fits_in_float() {
    const std::vector<const Node*> listed = workshop_.misfits({Precisions(graph_)});
    const std::unordered_set<const Node*> unfit_in_float(listed.begin(), listed.end());
    constexpr int most_rounds = 8;
    for (int round = 0; round < most_rounds; ++round) {
      std::vector<const Node*> nodes = workshop_.misfits(recipe_);
      std::erase_if(nodes, [&](const Node* node) {
        return unfit_in_float.contains(node) || !recipe_.precisions.quantizes(*node);
      });
      if (nodes.empty()) break;
      for (const Node* node : nodes) keep_float(*node, "the target has it only in float");
    }
  }

  void spare_output_assembly() {
    const OutputAssembly assembly = uneven_output_assembly(graph_, workshop_.statistics());
    if (assembly.nodes.empty()) return;
    Recipe spared = recipe_;
    for (const Node* node : assembly.nodes) spared.precisions.set(*node, DType::FLOAT32);
    const bool is_float = workshop_.request().has_float_outputs;
    if (is_float && workshop_.misfits(spared).size() <= workshop_.misfits(recipe_).size())
      for (const Node* node : assembly.nodes) keep_float(*node, "the parts of its output keep scales of their own");
    else
      context_.warn(*assembly.worst,
                    cat(is_float ? "the target" : "the output's type",
                        " needs one scale for all its parts, so the smallest loses ",
                        std::min<double>(in_tenths(std::log2(assembly.spread)), bit_width(workshop_.mode_precision())),
                        " of its ", bit_width(workshop_.mode_precision()),
                        " bits; make the parts outputs of their own with --until"));
  }

  void choose_ranges() {
    constexpr std::array<Equalization, 3> equalizations{{{1, 64}, {1.25F, 32}, {1.6F, 16}}};
    constexpr std::array<float, 3> factors{0.85F, 0.7F, 0.55F};
    double best = workshop_.judge(workshop_.make(recipe_)).mean;
    size_t tried = 0;
    const auto consider = [&](const Recipe& other) {
      workshop_.report("choosing ranges", tried++, equalizations.size() + factors.size());
      const double quality = workshop_.judge(workshop_.make(other)).mean;
      if (std::getenv("TRACE"))
        fprintf(stderr, "%g %g %g: %.1f (best %.1f)\n", other.equalization.headroom, other.equalization.most_gain,
                other.range_factor, quality, best);
      if (quality > best) std::tie(best, recipe_) = std::pair(quality, other);
    };
    for (const Equalization& equalization : equalizations) consider({recipe_.precisions, equalization});
    // Clipping must be judged on samples that calibration has not seen.
    if (calibration_->held_out() > 0)
      for (const float factor : factors) consider({recipe_.precisions, recipe_.equalization, factor});
  }

  void quantize_other_subgraphs(QuantizationRecord& record) {
    const Mode mode = workshop_.request().mode;
    for (size_t i = 1; i < context_.model.subgraphs.size(); ++i) {
      std::vector<Node*> nodes = rewrite::node_list(context_.model.subgraphs[i]);
      std::erase_if(nodes, [&](const Node* node) {
        return is_static(mode) ? !has_float_operand(*node) : !has_compressible_weights(*node, mode);
      });
      if (!is_static(mode)) {
        compress_weights(context_.rewriter(i).editor(), nodes, mode);
        record.quantized += nodes.size();
      } else {
        for (const Node* node : nodes)
          record.exceptions.push_back({node->label(), DType::FLOAT32, "only the main subgraph is calibrated"});
      }
    }
  }

  QuantizationRecord describe() const {
    QuantizationRecord record;
    for (const Node& node : graph_.nodes()) {
      const DType precision = recipe_.precisions.of(node);
      const Mode mode = workshop_.request().mode;
      if (precision == workshop_.mode_precision())
        ++record.quantized;
      else if (reasons_.contains(&node))
        record.exceptions.push_back({node.label(), precision, reasons_.at(&node)});
      else if (is_static(mode) ? has_float_operand(node) && node.op != Op::QUANTIZE
                               : has_compressible_weights(node, mode))
        record.exceptions.push_back({node.label(), precision, "--min-snr needs it"});
      if (is_static(mode) && precision == DType::FLOAT32 && role_of(node, DType::INT8) == Role::layer) {
        const Range input = workshop_.statistics()[node.input(data_position(node))->id()].range();
        record.float_layers.push_back({node.output()->name, std::max(-input.low, input.high) / INT8_MAX,
                                       std::ranges::max(LayerWeights(node).scales())});
      }
    }
    return record;
  }

  void add_quality(QuantizationRecord& record) const {
    record.samples = calibration_->samples().count;
    record.held_out = calibration_->held_out();
    record.skipped_files = calibration_->samples().skipped_files;
    for (const double snr : calibration_->judge(original_, context_.model))
      record.outputs.push_back({graph_.outputs()[record.outputs.size()]->name, in_tenths(snr)});
    const std::optional<double> goal = workshop_.request().min_snr;
    if (!goal) return;
    if (const double reached = workshop_.judge(context_.model).worst; reached < *goal)
      record.shortfall = cat("--min-snr asks for ", *goal, " dB, but ", in_tenths(reached), " dB is the best",
                             workshop_.request().misfits ? " within what the target allows" : "");
  }

  PassContext& context_;
  const Model original_;
  const Graph& graph_;
  const Calibration* calibration_;
  Workshop workshop_;
  Recipe recipe_;
  std::unordered_map<const Node*, std::string> reasons_;  // for staying float
};

void quantize_model(PassContext& context, const Request& request) {
  std::optional<Calibration> calibration;
  if (request.open_samples) calibration.emplace(request, request.open_samples(context.model));
  if (calibration && !calibration->samples().warning.empty()) context.warn(calibration->samples().warning);
  require(calibration || (!is_static(request.mode) && !request.min_snr), "this quantisation needs calibration data");
  QuantizationRecord& record =
      context.log.quantization.emplace(Quantizer(context, request, calibration ? &*calibration : nullptr).run());
  for (const auto& [name, mode] : modes_by_name())
    if (mode == request.mode) record.mode = name;
  if (record.quantized == 0)
    context.warn(record.float_layers.empty()
                     ? "nothing was quantised"
                     : "the layers stay float; --report gives the scales that a device needs to quantise them itself");
}

}  // namespace

const std::map<std::string, Mode>& modes_by_name() {
  static const std::map<std::string, Mode> modes{{"int8", Mode::int8},
                                                 {"int16x8", Mode::int16x8},
                                                 {"dynamic", Mode::dynamic},
                                                 {"float16", Mode::float16},
                                                 {"int4", Mode::int4}};
  return modes;
}

rewrite::Pass quantize(Request request) {
  return {"quantize", [request = std::move(request)](PassContext& context) { quantize_model(context, request); },
          rewrite::Pass::Change::loses_accuracy};
}

}  // namespace opfit::quantizer

#include "quantize/quantize.hpp"

#include <algorithm>

#include "ir/copy.hpp"
#include "quantize/carried_values.hpp"
#include "quantize/subgraphs.hpp"
#include "transforms/metadata/kernel_gaps.hpp"

namespace opfit::quantizer {
namespace {

void quantize_all_subgraphs(Job& job, PassContext& context, const Request& request) {
  const Model reference = clone(context.model);
  const std::vector<Feedback> feedback = feedback_of(reference.main(), context.log.state_ports);
  std::optional<Calibration> calibration;
  if (request.open_samples) {
    calibration.emplace(request, calibration_samples(reference, context.log.state_ports, request), feedback,
                        !feedback.empty() || has_state(reference));
    const SampleSet& samples = calibration->samples();
    if (!samples.warning.empty()) context.warn(samples.warning);
    job.record = {.samples = samples.count,
                  .held_out = calibration->split().held_out.size(),
                  .skipped_files = samples.skipped_files};
    if (is_static(request.mode)) quantize_callees(job, context, reference, *calibration);
  }
  require(calibration || !is_static(request.mode), "this quantisation needs calibration data");

  Candidate main = quantize_graph(job, clone(context.model), reference, request, calibration ? &*calibration : nullptr,
                                  ties_in(reference.main(), feedback));
  context.take_graph(reference.main_index(), std::move(main.model));
  quantize_other_subgraphs(job, context, reference, request, main.recipe.precisions);
  if (is_static(request.mode)) quantize_carried_values(context, job.destination);
}

}  // namespace

void quantize(PassContext& context, Request request, const targets::Destination& destination) {
  if (request.mode == Mode::int4 && !request.allows_blocks) {
    context.warn(cat("int4 weights need TensorFlow Lite 2.", transforms::first_with_blocks,
                     ", so the weights are int8, as with --quantize dynamic"));
    request.mode = Mode::dynamic;
  }
  Job job{destination, context.policy, context.log.warnings};
  if (request.must_fit && is_static(request.mode))
    if (std::optional<Model> unfit = unfit_whatever_the_samples(job, context.model, request)) {
      context.take_graph(context.model.main_index(), std::move(*unfit));
      context.log.refusals.push_back({"the model would not fit in any precision, so it was not calibrated"});
      return;
    }
  quantize_all_subgraphs(job, context, request);
  for (size_t i = 0; i < request.pins.size(); ++i)
    require(job.used_pins.contains(i), "--precision: ", in_quotes(request.pins[i].pattern),
            " matches no operator that can be quantised; `opfit inspect --operators` lists their names");

  QuantizationRecord& record = context.log.quantization.emplace(std::move(job.record));
  record.low_share = job.macs > 0 ? job.low_macs / job.macs : 1;
  for (const auto& [name, mode] : modes_by_name())
    if (mode == request.mode) record.mode = name;
  if (record.quantized > 0 ||
      std::ranges::any_of(record.exceptions, [](const auto& raised) { return raised.precision != DType::FLOAT32; }))
    return;
  const bool is_undone =
      std::ranges::count(record.exceptions, only_in_float, &QuantizationRecord::Exception::reason) > 0;
  if (is_undone && request.mode != Mode::int8 && request.mode != Mode::automatic)
    context.log.refusals.push_back({cat(
        "the output cannot hold this model's layers as ", record.mode,
        ", and would have them in float32 again; use --quantize int8 with --calibration, or leave out --quantize")});
  else
    context.warn(is_undone && !record.float_layers.empty()
                     ? "the layers stay float; --report gives the scales that a device needs to quantise them itself"
                     : "nothing was quantised");
}

const std::map<std::string, Mode>& modes_by_name() {
  static const std::map<std::string, Mode> modes{{"int8", Mode::int8},       {"int16x8", Mode::int16x8},
                                                 {"dynamic", Mode::dynamic}, {"float16", Mode::float16},
                                                 {"int4", Mode::int4},       {"auto", Mode::automatic}};
  return modes;
}

}  // namespace opfit::quantizer

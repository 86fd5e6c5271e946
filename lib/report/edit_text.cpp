#include "report/edit_text.hpp"

#include <cmath>

#include "report/grouping.hpp"
#include "report/short_names.hpp"

namespace opfit {
namespace {

std::string describe_quantization(const QuantizationRecord& record) {
  std::string text =
      cat("  quantised ", count_of(record.quantized, "operator"), " to ", record.mode == "auto" ? "int8" : record.mode,
          record.samples > 0 ? cat(", with ", count_of(record.samples, "sample")) : "",
          record.skipped_files > 0 ? cat(" (", count_of(record.skipped_files, "other file"), " skipped)") : "", "\n");
  if (record.is_mixed)
    text +=
        cat("  share of the multiply-accumulates in the lowest precision: ", std::round(100 * record.low_share), "%\n");
  const auto cause = [](const auto& exception) { return cat(exception.precision, exception.reason); };
  for (const auto& group : grouped(record.exceptions, false, cause))
    text += cat("  in ", group.first->precision, ", since ", group.first->reason, ": ",
                group.subject(group.first->label), "\n");
  return with_short_names(text);
}

std::string measured_inputs(const Transformation& done, const OutputVerdict& output) {
  if (output.given_samples == 0) return "generated inputs";
  return done.quantization && done.quantization->held_out > 0 ? count_of(output.given_samples, "held-out sample")
                                                              : "the calibration samples";
}

double snr_of(const OutputVerdict& output) { return output.error.value_or(ErrorSums()).snr(); }

std::string describe_accuracy(const Transformation& done) {
  std::string text =
      done.why_unmeasured.empty() ? "" : cat("  the error was not measured: ", done.why_unmeasured, "\n");
  // A language model has an output for each layer's cache.
  constexpr size_t max_shown = 12;
  std::vector<OutputVerdict> shown = done.accuracy;
  if (shown.size() > max_shown) {
    std::ranges::stable_sort(
        shown, {}, [](const OutputVerdict& output) { return std::isnan(snr_of(output)) ? -INFINITY : snr_of(output); });
    shown.resize(max_shown / 2);
  }
  for (const OutputVerdict& output : shown)
    text += cat("  output ", in_quotes(output.name),
                output.signature.empty() ? "" : cat(" of ", in_quotes(output.signature)), ": ",
                snr_of(output) == INFINITY ? "no error" : cat("signal-to-noise ratio ", decibels_text(snr_of(output))),
                " on ", measured_inputs(done, output), "\n");
  if (shown.size() < done.accuracy.size())
    text += cat("  the other ", done.accuracy.size() - shown.size(), " outputs have less error; --report lists all\n");
  return done.task.task == Task::unknown ? text : cat(text, "  ", done.task, "\n");
}

}  // namespace

std::string describe_worst_output(const Transformation& transformation) {
  const OutputVerdict* worst = nullptr;
  for (const OutputVerdict& output : transformation.accuracy)
    if (output.counts && (worst == nullptr || std::isnan(snr_of(output)) || snr_of(output) < snr_of(*worst)))
      worst = &output;
  if (worst == nullptr) return "";
  return cat("; ", snr_of(*worst) == INFINITY ? "no error" : decibels_text(snr_of(*worst)), " on ",
             measured_inputs(transformation, *worst));
}

std::string describe_edits(const Transformation& transformation) {
  std::string text = transformation.quantization ? describe_quantization(*transformation.quantization) : "";
  if (transformation.import && transformation.import->has_float64) text += "  float64 values are computed in float32\n";
  text += describe_accuracy(transformation);
  for (const auto& [input, output, type, initial, is_original] : transformation.state_ports)
    text +=
        cat("  state ", type, ": feed output ", in_quotes(output), " to input ", in_quotes(input), ", which starts at ",
            !initial.empty() ? cat("the bytes of the metadata entry ", in_quotes(initial))
                             : cat(type.is_quantized() ? type.quant.zero_point() : 0),
            "\n");
  if (!transformation.rewrites_with(&Effects::needs_float).empty())
    text +=
        "  indices are found by float arithmetic; opfit's --quantize keeps them exact, and other quantisers do not\n";
  for (const auto& [name, shape] : transformation.fixed_inputs)
    text += cat("  input ", in_quotes(name), " is fixed to its stored shape ", shape,
                "; --input-shape sets another batch\n");
  for (const auto& [name, is_input, type] : transformation.retyped_ports)
    text += cat(is_input ? "  input " : "  output ", in_quotes(name), " is ", type,
                type.is_quantized() ? cat(", ", type.quant) : "", "\n");
  return text;
}

}  // namespace opfit

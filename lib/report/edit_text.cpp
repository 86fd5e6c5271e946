#include "report/edit_text.hpp"

#include "report/grouping.hpp"

namespace opfit {
namespace {

std::string describe_quantization(const rewrite::QuantizationRecord& record) {
  std::string text =
      cat("  quantised ", count_of(record.quantized, "operator"), " to ", record.mode,
          record.samples > 0 ? cat(", with ", count_of(record.samples, "sample")) : "",
          record.skipped_files > 0 ? cat(" (", count_of(record.skipped_files, "other file"), " skipped)") : "", "\n");
  const auto cause = [](const auto& exception) { return cat(exception.precision, exception.reason); };
  for (const auto& group : grouped(record.exceptions, false, cause))
    text += cat("  in ", group.first->precision, ", since ", group.first->reason, ": ",
                group.subject(group.first->label), "\n");
  for (const auto& [name, snr] : record.outputs)
    text += cat("  output ", in_quotes(name), ": signal-to-noise ratio ", snr, " dB on ",
                record.held_out > 0 ? count_of(record.held_out, "held-out sample") : "the calibration samples", "\n");
  return text;
}

}  // namespace

std::string describe_edits(const Transformation& transformation) {
  std::string text = transformation.quantization ? describe_quantization(*transformation.quantization) : "";
  for (const auto& [name, is_input, type] : transformation.retyped_ports)
    text += cat(is_input ? "  input " : "  output ", in_quotes(name), " is ", type,
                type.is_quantized() ? cat(", ", type.quant) : "", "\n");
  return text;
}

}  // namespace opfit

#include "report/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "format/model_paths.hpp"
#include "ir/real_values.hpp"
#include "report/edit_text.hpp"
#include "report/fit_text.hpp"
#include "report/short_names.hpp"

namespace opfit {
namespace {

std::string element_text(const Array& array, size_t index) {
  const DType dtype = array.type.dtype;
  return is_float(dtype) ? cat(static_cast<float>(load_real(dtype, array.data.data(), index)))
                         : cat(load_integer(dtype, array.data.data(), index));
}

std::string headline_of(const Conversion& conversion) {
  if (const Transformation& done = conversion.transformation; done.import)
    return cat(shown_path(conversion.input), " -> ", printable(conversion.output), ": ",
               count_of(done.import->nodes, "ONNX node"), " -> ", count_of(done.operators_after, "operator"));
  return cat(shown_path(conversion.input), " -> ", printable(conversion.output), ": ",
             count_of(conversion.transformation.operators_before, "operator"),
             conversion.transformation.rewrites.empty() &&
                     conversion.transformation.operators_before == conversion.transformation.operators_after
                 ? ""
                 : cat(" became ", conversion.transformation.operators_after));
}

std::string size_text(size_t bytes) {
  const auto in_units = [&](double unit) { return std::round(static_cast<double>(bytes) / unit * 10) / 10; };
  return bytes < 1'000'000 ? cat(in_units(1e3), " kB") : cat(in_units(1e6), " MB");
}

// Empty unless it is by a tenth or more.
std::string growth_of(const Conversion& conversion) {
  constexpr size_t negligible = 4096;
  if (conversion.output_bytes < conversion.input_bytes + std::max(conversion.input_bytes / 10, negligible)) return "";
  return cat("  the file grew from ", size_text(conversion.input_bytes), " to ", size_text(conversion.output_bytes),
             "\n");
}

}  // namespace

std::string_view verdict_on(const Verification& verification) {
  return !verification.agrees() ? "differ" : verification.is_approximate ? "are approximate" : "match";
}

std::string describe_inputs(const Verification& verification) {
  if (verification.inputs == std::vector<std::string>{"given"}) return "the given inputs";
  if (verification.inputs == std::vector<std::string>{"expected"}) return "the inputs that have expected results";
  return cat(count_of(verification.inputs.size(), "kind"), " of generated input (", join(verification.inputs), ")");
}

std::string describe_passes(const Transformation& transformation) {
  std::string text = "passes:";
  for (const PassRecord& pass : transformation.passes)
    text += fmt::format("\n  {:<26} {:>9.2f} ms  {}, leaving {}", pass.name, pass.milliseconds,
                        count_of(pass.rewrites, "rewrite"), count_of(pass.operators, "operator"));
  return text;
}

std::string describe(const Verification& verification) {
  if (!verification.interface_change.empty())
    return cat("The second model has a different interface: ", verification.interface_change, "\n");
  std::string text = cat("Outputs ", verdict_on(verification), " on ", describe_inputs(verification), "\n");
  if (!verification.failure.empty()) return cat(text, "  the second model fails: ", verification.failure, "\n");
  for (const OutputVerdict& output : verification.outputs)
    text += cat("  output ", in_quotes(output.name),
                output.signature.empty() ? "" : cat(" of ", in_quotes(output.signature)), ": ", output,
                output.is_too_noisy() ? cat("; it needs ", output.floor, " dB",
                                            output.given_samples == 0 ? ". Real inputs (--input) may fare better" : "")
                                      : "",
                "\n");
  for (const std::string& note : verification.notes) text += cat("  note: ", note, "\n");
  if (verification.float16) text += cat(*verification.float16, "\n");
  return verification.first_difference
             ? text + with_short_names(cat("  the first difference is in ", *verification.first_difference, "\n"))
             : text;
}

std::string describe(const Conversion& conversion) {
  std::string text;
  for (const Conversion& part : conversion.parts) text += describe(part);
  if (!text.empty()) return text;
  text = headline_of(conversion) + "\n";
  std::map<std::string, size_t> counts;
  for (const Rewrite& rewrite : conversion.transformation.rewrites)
    ++counts[cat(rewrite.pattern->name, " (", rewrite.pattern->exactness, ")")];
  for (const auto& [pattern, count] : counts) text += cat("  ", count, " x ", pattern, "\n");
  text += describe_edits(conversion.transformation);
  if (conversion.transformation.after) text += describe_fit(conversion.transformation);
  if (const auto& target = conversion.transformation.target;
      target && (target->backend.footprint != nullptr || !target->backend.memory_advice.empty()))
    text += cat("  flash: ", conversion.output_bytes, " bytes",
                target->backend.footprint == nullptr ? " before it is compiled" : "", "\n");
  text += growth_of(conversion);
  return conversion.verification ? text + describe(*conversion.verification) : text;
}

std::string describe_figures(const Conversion& conversion) {
  std::string text;
  for (const Conversion& part : conversion.parts) text += describe_figures(part);
  const auto& fit = conversion.transformation.after;
  return cat(text, fit ? cat("; ", *fit) : "", describe_worst_output(conversion.transformation),
             conversion.verification ? cat("; outputs ", verdict_on(*conversion.verification)) : "");
}

std::string describe_briefly(const Conversion& conversion) {
  if (conversion.earlier)
    return cat(shown_path(conversion.input), " -> ", printable(conversion.output), ": up to date",
               printable(conversion.earlier->figures), "\n");
  return cat(headline_of(conversion), describe_figures(conversion), "\n");
}

std::string describe_batch(const std::map<Status, size_t>& counts, size_t jobs) {
  static const std::map<Status, std::string_view> outcomes{{Status::done, "converted"},
                                                           {Status::bad_input, "failed"},
                                                           {Status::usage, "did not suit the flags"},
                                                           {Status::does_not_fit, "did not fit"},
                                                           {Status::results_differ, "gave different outputs"}};
  std::vector<std::string> parts;
  size_t left = jobs;
  for (const auto& [status, count] : counts) {
    parts.push_back(cat(count, " ", outcomes.at(status)));
    left -= count;
  }
  if (left > 0) parts.push_back(cat(left, " not started"));
  return cat(count_of(jobs, "model"), ": ", join(parts), "\n");
}

std::string describe_refusal(const Conversion& conversion) {
  if (!conversion.parts.empty() && conversion.parts.back().status != Status::done)
    return cat(shown_path(conversion.parts.back().input), ": ", describe_refusal(conversion.parts.back()));
  const Transformation& done = conversion.transformation;
  if (!done.refusals.empty())
    return cat(with_short_names(done.refusals.front().message),
               done.refusals.size() > 1 ? cat("; and ", done.refusals.size() - 1, " more") : "");
  if (!done.shortfall.empty()) return with_short_names(done.shortfall);
  if (conversion.status == Status::does_not_fit) {
    const targets::Assessment& fit = *conversion.transformation.after;
    return fit.target->has_fallback && fit.violations.empty() && fit.worst_failure() == nullptr
               ? cat(count_of(fit.count(targets::Placement::host), "operator"), " would stay on the CPU")
               : cat(fit);
  }
  if (const Verification& verification = *conversion.verification; verification.agrees() && verification.float16)
    return cat(*verification.float16);
  std::string text = describe(*conversion.verification);
  if (!conversion.failed_pass.empty())
    text += cat("  the outputs first differ after the pass ", conversion.failed_pass, "\n");
  if (conversion.transformation.exactness() == Exactness::within_rounding)
    text +=
        "  some rewrites are accurate only within rounding, and later operators can magnify that; --exact rules them "
        "out\n";
  text.pop_back();
  return text;
}

std::string describe_top_classes(const Array& scores, const std::vector<std::string>& labels) {
  constexpr size_t shown = 5;
  if (labels.empty() || !scores.type.is_real() || scores.type.shape.elements() != std::ssize(labels)) return "";
  const std::vector<float> values = real_values(scores);
  std::vector<size_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return std::isnan(values[i]) ? -INFINITY : values[i]; });
  std::string text;
  for (const size_t i : std::span(order).first(std::min(shown, order.size())))
    text += fmt::format("  {:>8.4f}  {} ({})\n", values[i], printable(labels[i]), i);
  return text;
}

std::string describe(const std::string& name, const Array& array) {
  const Type& type = array.type;
  std::string text = cat(printable(name), ": ", type, type.is_quantized() ? cat(", ", type.quant) : "", "\n");
  const bool is_numeric = is_float(type.dtype) || is_integer(type.dtype) || type.dtype == DType::BOOL;
  if (!is_numeric || array.data.empty()) return text;

  constexpr size_t shown = 8;
  const std::vector<double> values = array.reals();
  text += " ";
  for (size_t i = 0; i < std::min(shown, values.size()); ++i) text += cat(" ", element_text(array, i));
  if (values.size() <= shown) return text + "\n";
  size_t least = 0;
  size_t most = 0;
  size_t nans = 0;
  double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < values[least] || std::isnan(values[least])) least = i;
    if (values[i] > values[most] || std::isnan(values[most])) most = i;
    nans += std::isnan(values[i]) ? 1 : 0;
    sum += values[i];
  }
  return cat(text, " ...\n  min ", element_text(array, least), ", max ", element_text(array, most), " at ", most,
             ", mean ", static_cast<float>(sum / static_cast<double>(values.size())),
             nans > 0 ? cat(", ", nans, " NaN") : "", "\n");
}

}  // namespace opfit

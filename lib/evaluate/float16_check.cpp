#include "evaluate/float16_check.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "evaluate/model_runner.hpp"
#include "ir/real_values.hpp"

namespace opfit {
namespace {

using Float16Fault = Float16Verdict::Fault;

// Rounding alone stays well below this in the models that suit float16.
constexpr double max_float16_error = 0.02;
constexpr float min_normal_float16 = 0x1p-14F;
constexpr float max_float16 = 65504;

struct Magnitudes {
  float peak = 0;  // of the finite values
  size_t non_finite = 0;

  void add(const ops::Operand* operand) {
    if (operand == nullptr || operand->dtype() != DType::FLOAT32 || !operand->is_used) return;
    if (operand->tensor->is_constant() && !operand->tensor->is_plain_constant()) return;
    for (const float value : std::span(operand->data<float>(), operand->size()))
      if (std::isfinite(value))
        peak = std::max(peak, std::abs(value));
      else
        ++non_finite;
  }
};

// Watches one sample's run in float32, and then its run in float16.
class RangeWatcher {
 public:
  void see_float32(const runtime::FinishedStep& step) {
    for (const ops::Operand* output : step.call.outputs) wide_[output->tensor].add(output);
  }

  void see_float16(const runtime::FinishedStep& step) {
    for (const ops::Operand* output : step.call.outputs) {
      const Magnitudes& wide = wide_[output->tensor];
      Magnitudes narrow;
      narrow.add(output);
      const bool overflows = narrow.non_finite > wide.non_finite;
      if (!overflows && (wide.peak == 0 || wide.peak >= min_normal_float16)) continue;
      Magnitudes operands;
      for (const ops::Operand* input : step.call.inputs) operands.add(input);
      using enum Float16Fault::Cause;
      const auto cause = !overflows ? underflow : operands.non_finite > 0 ? infinite_operand : overflow;
      if (!fault || cause < fault->cause) fault = {cause, step.call.node.op_name(), output->tensor->name, wide.peak};
    }
  }

  std::optional<Float16Fault> fault;

 private:
  std::unordered_map<const Tensor*, Magnitudes> wide_;
};

double float16_error(const Array& wide, const Array& narrow) {
  if (wide.type.shape != narrow.type.shape) return INFINITY;
  if (!wide.type.is_real() && !is_integer(wide.type.dtype) && wide.type.dtype != DType::BOOL) return 0;
  const std::vector<float> expected = real_values(wide), found = real_values(narrow);
  double peak = 0, largest = 0, changed = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    // A mask of -1e9 in an output does its job as an infinity too.
    const bool is_mask = expected[i] < -1e3F * max_float16 && found[i] < -max_float16;
    if (!std::isfinite(expected[i]) || is_mask) continue;
    peak = std::max<double>(peak, std::abs(expected[i]));
    largest = std::max<double>(largest, std::isfinite(found[i]) ? std::abs(found[i] - expected[i]) : INFINITY);
    changed += found[i] != expected[i] ? 1 : 0;
  }
  if (changed == 0) return 0;
  return wide.type.is_real() ? largest / peak : changed / static_cast<double>(expected.size());
}

std::string fault_text(const Float16Fault& fault) {
  if (fault.cause == Float16Fault::Cause::underflow)
    return cat("underflows: its largest value is ", fault.peak, ", and float16 loses those below 6.1e-05");
  if (fault.cause == Float16Fault::Cause::infinite_operand)
    return "overflows: it reads an input or a constant beyond 65,504";
  if (fault.peak > max_float16) return cat("overflows: it reaches ", fault.peak, ", and float16 ends at 65,504");
  return "overflows: an operand that float16 has rounded, perhaps to 0, makes it infinite or NaN";
}

}  // namespace

void append_text(std::string& text, const Float16Verdict& verdict) {
  const std::string error = std::isfinite(verdict.error) ? cat("is off by ", std::round(verdict.error * 1e4) / 100, "%")
                                                         : std::string("is wrong");
  if (verdict.fault)
    text += cat("In float16, which the target computes in, ", verdict.fault->op, " ", in_quotes(verdict.fault->tensor),
                " ", fault_text(*verdict.fault), ". Output ", in_quotes(verdict.output), " ", error,
                ". Rescale the model's values; or make the application ask for float32, and say so with a target "
                "file that has floats = \"float32\"");
  else if (verdict.error == 0)
    text += "In float16, the outputs are the same";
  else
    text += cat("In float16, no overflow spoils the outputs, and ", in_quotes(verdict.output), " ", error);
}

Float16Verdict check_float16(const Model& model, const EntryPoint& entry, const SampleSet& samples,
                             ops::RunSettings settings) {
  settings.fuses = false;
  settings.rounding = kernels::Rounding::away_from_zero;
  ModelRunner in_float32(model, settings);
  settings.rounding = kernels::Rounding::float16;
  ModelRunner in_float16(model, settings);

  Float16Verdict verdict;
  for (size_t sample = 0; sample < samples.count && verdict.holds(); ++sample) {
    const std::vector<Array> inputs = samples.at(sample);
    RangeWatcher watcher;
    const std::vector<Array> wide =
        in_float32.run(entry, inputs, std::bind_front(&RangeWatcher::see_float32, &watcher));
    std::vector<Array> narrow;
    try {
      narrow = in_float16.run(entry, inputs, std::bind_front(&RangeWatcher::see_float16, &watcher));
    } catch (const Error&) {  // such as an index that was computed from an infinity
      if (!watcher.fault) throw;
    }
    Float16Verdict own;
    for (size_t i = 0; i < wide.size(); ++i)
      if (const double error = narrow.empty() ? INFINITY : float16_error(wide[i], narrow[i]); error > own.error)
        own = {error, entry.graph->outputs()[i]->name};
    if (own.error > max_float16_error) own.fault = watcher.fault;
    if (own.fault || own.error > verdict.error) verdict = own;
  }
  return verdict;
}

}  // namespace opfit

#include "quantize/calibration.hpp"

#include "base/parallel.hpp"
#include "ir/entry_point.hpp"
#include "ir/error_sums.hpp"
#include "ir/real_values.hpp"
#include "quantize/operators.hpp"
#include "quantize/samples.hpp"
#include "runtime/interpreter.hpp"

namespace opfit::quantizer {
namespace {

// An interpreter for each thread, made on first use.
class Interpreters {
 public:
  Interpreters(const Model& model, const ops::RunSettings& settings, int threads)
      : model_(model), settings_(settings), made_(threads) {}

  runtime::Interpreter& operator[](int thread) {
    if (!made_[thread]) made_[thread] = std::make_unique<runtime::Interpreter>(model_, settings_);
    return *made_[thread];
  }

 private:
  const Model& model_;
  ops::RunSettings settings_;
  std::vector<std::unique_ptr<runtime::Interpreter>> made_;
};

void observe_values(const Tensor& tensor, std::span<const float> values, Dim row_length, TensorStatistics& seen) {
  if (seen.channels.empty()) seen.channels.resize(channel_count(tensor));
  const size_t channels = values.size() % seen.channels.size() == 0 ? seen.channels.size() : 1;
  int has_nan = 0;
  std::vector<float> lows(channels), highs(channels);  // apart, so that the loop vectorises
  for (size_t first = 0; first < values.size(); first += channels)
    for (size_t i = 0; i < channels; ++i) {
      const float value = values[first + i];
      lows[i] = value < lows[i] ? value : lows[i];
      highs[i] = value > highs[i] ? value : highs[i];
      has_nan |= static_cast<int>(std::isnan(value));
    }
  for (size_t i = 0; i < channels; ++i) seen.channels[i].include({lows[i], highs[i]});
  if (has_nan != 0) fail("tensor ", in_quotes(tensor.name), " has NaN");
  seen.is_whole = seen.is_whole && std::ranges::all_of(values, [](float value) { return value == std::trunc(value); });

  if (std::ranges::any_of(tensor.uses(), needs_relative_precision))
    for (const float value : values)
      if (value > 0) seen.min_positive = std::min(seen.min_positive, value);

  constexpr float masked = -900;  // a row of masked logits says nothing
  if (std::ranges::any_of(tensor.uses(), [](const Use& use) { return use.node->op == Op::SOFTMAX; }))
    for (size_t first = 0; first < values.size(); first += row_length)
      if (const float peak = std::ranges::max(values.subspan(first, row_length)); peak > masked)
        seen.min_row_peak = std::min(seen.min_row_peak, peak);
}

void observe_array(const Tensor& tensor, const Array& array, Statistics& seen) {
  if (array.type.dtype == DType::FLOAT32)
    observe_values(tensor, real_values(array), array.type.shape.widened(1).back(), seen[tensor.id()]);
}

void merge(TensorStatistics& all, const TensorStatistics& part) {
  all.channels.resize(std::max(all.channels.size(), part.channels.size()));
  for (size_t i = 0; i < part.channels.size(); ++i) all.channels[i].include(part.channels[i]);
  all.is_whole = all.is_whole && part.is_whole;
  all.min_positive = std::min(all.min_positive, part.min_positive);
  all.min_row_peak = std::min(all.min_row_peak, part.min_row_peak);
}

}  // namespace

Range TensorStatistics::range() const {
  Range all;
  for (const Range& channel : channels) all.include(channel);
  return all;
}

size_t channel_count(const Tensor& tensor) {
  constexpr Dim max_channels = 1 << 16;
  const bool has_channels = tensor.rank() > 0 && has_known_rank(tensor) && !tensor.is_dynamic(tensor.rank() - 1);
  return has_channels && tensor.shape().back() <= max_channels ? std::max<Dim>(tensor.shape().back(), 1) : 1;
}

Calibration::Calibration(const Request& request, SampleSet samples, std::vector<Feedback> feedback, bool is_series)
    : request_(request),
      samples_(std::move(samples)),
      feedback_(std::move(feedback)),
      is_series_(is_series),
      split_(samples_.count, is_series) {}

ops::RunSettings Calibration::settings() const {
  ops::RunSettings own = request_.settings;
  own.threads = 1;
  return own;
}

void Calibration::report(std::string_view stage, size_t done, size_t total) const {
  if (request_.progress) request_.progress(stage, done, total);
}

void Calibration::visit_tensors(const Model& model, const Visitor& visit) const {
  const Graph& graph = model.main();
  const int threads = has_state(model) ? 1 : request_.settings.threads;
  ops::RunSettings unfused = settings();
  unfused.fuses = false;
  Interpreters interpreters(model, unfused, threads);
  for_each_task(split_.known.size(), threads, [&](size_t task, int thread) {
    if (thread == 0) report("calibrating", task, split_.known.size());
    const std::vector<Array> inputs = samples_.at(split_.known[task]);
    const auto observe_step = [&](const runtime::FinishedStep& step) {
      for (const ops::Operand* output : step.call.outputs)
        if (output->is_used && output->dtype() == DType::FLOAT32)
          visit(*output->tensor, {output->data<float>(), output->size()}, output->shape().widened(1).back(), thread);
    };
    runtime::Interpreter& interpreter = interpreters[thread];
    within([&] { return cat("on ", samples_.name(split_.known[task])); },
           [&] {
             for (size_t i = 0; i < inputs.size(); ++i)
               if (inputs[i].type.dtype == DType::FLOAT32)
                 visit(*graph.inputs()[i], real_values(inputs[i]), inputs[i].type.shape.widened(1).back(), thread);
             interpreter.set_inputs(inputs);
             interpreter.invoke(observe_step);
           });
  });
}

Statistics Calibration::observe(const Model& model) const {
  const Graph& graph = model.main();
  std::vector<Statistics> seen(request_.settings.threads, Statistics(graph.tensors().size()));
  visit_tensors(model, [&](const Tensor& tensor, std::span<const float> values, Dim row_length, int thread) {
    observe_values(tensor, values, row_length, seen[thread][tensor.id()]);
  });
  Statistics all(graph.tensors().size());
  for (const Tensor& tensor : graph.tensors()) {
    for (const Statistics& part : seen) merge(all[tensor.id()], part[tensor.id()]);
    const auto needs_range = [](const Use& use) { return !ops::is_layer(*use.node) || !use.is(In::weights); };
    if (tensor.is_plain_constant() && std::ranges::any_of(tensor.uses(), needs_range))
      observe_array(tensor, tensor.value(), all);
  }
  return all;
}

Runs Calibration::run(const Model& model, std::span<const size_t> samples, const Roundings& roundings) const {
  const int threads = is_series_ ? 1 : request_.settings.threads;
  ops::RunSettings own = settings();
  own.fuses = own.fuses && roundings.empty();
  Interpreters interpreters(model, own, threads);
  const auto rounded = [&](const Tensor& tensor, const Array& value) {
    const auto type = roundings.find(tensor.id());
    return type == roundings.end()
               ? value
               : converted(converted(value, type->second.dtype, type->second.quant), DType::FLOAT32, {});
  };
  const auto round_results = [&](const runtime::FinishedStep& step) {
    for (ops::Operand* y : step.call.outputs)
      if (!step.is_constant && roundings.contains(y->tensor->id()) && !ops::is_view(step.call.node))
        std::ranges::copy(rounded(*y->tensor, runtime::snapshot(*y)).data.span(), y->bytes);
  };
  Runs runs(samples.size());
  std::vector<Array> last;  // of a series
  for_each_task(samples.size(), threads, [&](size_t task, int thread) {
    std::vector<Array> inputs = samples_.at(samples[task]);
    for (const Feedback& port : feedback_)
      if (task > 0) inputs[port.input] = last[port.output];
    for (size_t i = 0; i < inputs.size(); ++i)
      if (const Tensor& port = *model.main().inputs()[i]; port.type.is_real())
        inputs[i] = rounded(port, converted(inputs[i], port.dtype(), port.quant()));
    const std::vector<Array> outputs = within(
        [&] { return cat("on ", samples_.name(samples[task])); },
        [&] { return interpreters[thread].run(inputs, roundings.empty() ? runtime::Observer() : round_results); });
    for (size_t i = 0; i < outputs.size(); ++i)
      if (std::ranges::count(feedback_, i, &Feedback::output) == 0 || feedback_.size() == outputs.size())
        runs[task].push_back(outputs[i]);
    if (is_series_) last = outputs;
  });
  return runs;
}

}  // namespace opfit::quantizer

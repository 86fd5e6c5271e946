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

constexpr double noiseless_db = 200;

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
  Range* ranges = seen.channels.data();
  for (size_t first = 0; first < values.size(); first += channels)
    for (size_t i = 0; i < channels; ++i) {
      const float value = values[first + i];
      ranges[i].include({value, value});
      has_nan |= static_cast<int>(std::isnan(value));
    }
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

Calibration::Calibration(const Request& request, SampleSet samples) : request_(request), samples_(std::move(samples)) {
  for_judging_ = held_out_positions(samples_.count);
  for (size_t i = 0; i < samples_.count; ++i)
    if (!std::ranges::binary_search(for_judging_, i)) for_fitting_.push_back(i);
  if (for_judging_.empty()) for_judging_ = for_fitting_;
}

ops::RunSettings Calibration::settings() const {
  ops::RunSettings own = request_.settings;
  own.threads = 1;
  return own;
}

// A model with state must see the samples in order.
int Calibration::threads_for(const Model& model) const { return has_state(model) ? 1 : request_.settings.threads; }

void Calibration::report(std::string_view stage, size_t done, size_t total) const {
  if (request_.progress) request_.progress(stage, done, total);
}

Statistics Calibration::observe(const Model& model) const {
  const Graph& graph = model.main();
  const int threads = threads_for(model);
  ops::RunSettings unfused = settings();
  unfused.fuses = false;
  Interpreters interpreters(model, unfused, threads);
  std::vector<Statistics> seen(threads, Statistics(graph.tensors().size()));
  for_each_task(for_fitting_.size(), threads, [&](size_t task, int thread) {
    if (thread == 0) report("calibrating", task, for_fitting_.size());
    const std::vector<Array> inputs = samples_.at(for_fitting_[task]);
    const auto observe_step = [&](const runtime::FinishedStep& step) {
      for (const ops::Operand* output : step.call.outputs)
        if (output->is_used && output->dtype() == DType::FLOAT32)
          observe_values(*output->tensor, {output->data<float>(), output->size()}, output->shape().widened(1).back(),
                         seen[thread][output->tensor->id()]);
    };
    runtime::Interpreter& interpreter = interpreters[thread];
    within([&] { return cat("on ", samples_.name(for_fitting_[task])); },
           [&] {
             for (size_t i = 0; i < inputs.size(); ++i) observe_array(*graph.inputs()[i], inputs[i], seen[thread]);
             interpreter.set_inputs(inputs);
             interpreter.invoke(observe_step);
           });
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

std::vector<double> Calibration::measure(const Model& reference, const Model& model, size_t max_samples) const {
  const int threads = threads_for(model);
  Interpreters exact(reference, settings(), threads), rounded(model, settings(), threads);
  std::vector<std::vector<ErrorSums>> powers(std::min(max_samples, for_judging_.size()));
  for_each_task(powers.size(), threads, [&](size_t task, int thread) {
    const std::vector<Array> inputs = samples_.at(for_judging_[task]);
    within([&] { return cat("on ", samples_.name(for_judging_[task])); },
           [&] {
             std::vector<Array> own = inputs;
             for (size_t i = 0; i < own.size(); ++i)
               if (const Tensor& port = *model.main().inputs()[i]; port.type.is_real())
                 own[i] = converted(own[i], port.dtype(), port.quant());
             const std::vector<Array> expected = exact[thread].run(inputs), found = rounded[thread].run(own);
             for (size_t i = 0; i < expected.size(); ++i) {
               const auto is_nan = [](float value) { return std::isnan(value); };
               if (std::ranges::any_of(real_values(expected[i]), is_nan))
                 fail("tensor ", in_quotes(reference.main().outputs()[i]->name), " has NaN");
               powers[task].emplace_back().add(expected[i], found[i]);
             }
           });
  });
  std::vector<double> ratios;
  for (size_t i = 0; i < reference.main().outputs().size(); ++i) {
    ErrorSums all;
    for (const std::vector<ErrorSums>& sample : powers) all.add(sample[i]);
    const double ratio = all.snr();
    ratios.push_back(std::isnan(ratio) ? -noiseless_db : std::clamp(ratio, -noiseless_db, noiseless_db));
  }
  return ratios;
}

}  // namespace opfit::quantizer

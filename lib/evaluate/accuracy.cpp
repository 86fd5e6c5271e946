#include "evaluate/accuracy.hpp"

#include <cmath>
#include <unordered_map>

#include "evaluate/interface.hpp"
#include "evaluate/labels.hpp"
#include "evaluate/sample_files.hpp"
#include "evaluate/sample_inputs.hpp"
#include "ir/real_values.hpp"
#include "ops/saturation.hpp"
#include "runtime/interpreter.hpp"

namespace opfit {
namespace {

using Reals = std::vector<float>;

Reals reals_of(const ops::Operand& operand) { return real_values(runtime::snapshot(operand)); }

bool is_equalized(const Tensor& tensor) { return tensor.name.ends_with(ops::equalized_suffix); }

// The computed real tensors, by name. Null for a name that several have.
std::unordered_map<std::string_view, const Tensor*> tensors_by_name(const Graph& graph) {
  std::unordered_map<std::string_view, const Tensor*> named;
  for (const Node& node : graph.nodes())
    for (const Tensor* y : node.outputs()) {
      const std::string_view name = std::string_view(y->name).substr(
          0, is_equalized(*y) ? y->name.size() - ops::equalized_suffix.size() : std::string::npos);
      if (!y->type.is_real() || !y->is_used() || name.empty()) continue;
      if (const auto [known, is_new] = named.try_emplace(name, y); !is_new) known->second = nullptr;
    }
  return named;
}

// A tensor that both models compute.
struct SharedTensor {
  const Tensor* first;
  const Tensor* second;
  TensorAccuracy accuracy;
  std::vector<std::array<double, 2>> gain_sums;  // by channel: the squares of the second's values, and of the first's
  Reals expected;                                // these two for the present sample
  Reals found;

  // The factor that equalisation gave a channel, from the two models' powers.
  float gain(size_t element) const {
    if (gain_sums.empty()) return 1;
    const auto [scaled, plain] = gain_sums[element % gain_sums.size()];
    return scaled > 0 && plain > 0 ? static_cast<float>(std::sqrt(scaled / plain)) : INFINITY;
  }

  // Differences that cannot affect any reader, such as those between negative inputs to a ReLU, are not errors.
  ops::Bounds<float> distinguished() const {
    return ops::distinguished_range(is_equalized(*second) ? *first : *second, std::min(bit_width(second->dtype()), 24));
  }
};

void count_top_agreement(const Array& shaped, const Reals& expected, const Reals& found, TensorAccuracy& output) {
  const Shape& shape = shaped.type.shape;
  if (shape.rank() < 2 || shape.back() < 2 || shape.elements() != shape[0] * shape.back() || !shaped.type.is_real())
    return;
  for (Dim first = 0; first < shape.elements(); first += shape.back(), ++output.rows) {
    const auto top = [&](const Reals& values) {
      return std::max_element(&values[first], &values[first] + shape.back()) - values.data();
    };
    output.rows_with_same_top += top(expected) == top(found) ? 1 : 0;
  }
}

// A refitted layer also departs from the float one to cancel part of the error that it inherits. By least squares that
// part is orthogonal to the rest, so it is half of what `added` and `inherited` together exceed the total by.
TensorAccuracy without_corrections(TensorAccuracy layer) {
  constexpr double min_share = 0.01;
  const double cancelled = (layer.added.noise + layer.inherited.noise - layer.total.noise) / 2;
  if (cancelled > 0) layer.added.noise = std::max(layer.added.noise - cancelled, min_share * layer.added.noise);
  return layer;
}

class AccuracyMeter {
 public:
  AccuracyMeter(const Model& first, const Model& second, EntryPair ports, const CompareOptions& options)
      : ports_(std::move(ports)),
        first_(first, unfused(options.settings, first_rounding(options))),
        forced_(first, unfused(options.settings, first_rounding(options))),
        second_(second, unfused(options.settings, options.second_rounding)) {
    const auto theirs = tensors_by_name(second.main());
    for (const auto& [name, tensor] : tensors_by_name(first.main()))
      if (const auto match = theirs.find(name);
          tensor != nullptr && match != theirs.end() && match->second != nullptr) {
        SharedTensor& pair = shared_.emplace_back(
            SharedTensor{tensor, match->second, {std::string(name), match->second->producer()->op_name()}});
        pair_of_[tensor] = &pair;
        second_pair_of_[match->second] = &pair;
      }
    for (const size_t position : ports_.outputs) {
      const Tensor& output = *second.main().outputs()[position];
      outputs_.push_back({output.name, output.producer() != nullptr ? output.producer()->op_name() : ""});
    }
  }

  bool needs_gains() const { return std::ranges::any_of(shared_, has_gains); }

  void measure_gains(const std::vector<Array>& inputs) {
    run_both(inputs, false);
    for (SharedTensor& pair : shared_) {
      if (!has_gains(pair) || pair.expected.size() != pair.found.size()) continue;
      pair.gain_sums.resize(std::max<Dim>(pair.second->shape().widened(1).back(), 1));
      const ops::Bounds<float> bounds = pair.distinguished();
      for (size_t i = 0; i < pair.found.size(); ++i) {
        if (bounds.clamp(pair.expected[i]) != pair.expected[i]) continue;
        auto& [scaled, plain] = pair.gain_sums[i % pair.gain_sums.size()];
        scaled += double{pair.found[i]} * pair.found[i];
        plain += double{pair.expected[i]} * pair.expected[i];
      }
    }
  }

  void measure(const std::vector<Array>& inputs, std::span<const int64_t> labels) {
    run_both(inputs, true);
    const std::vector<Array> expected = first_.outputs(), found = second_.outputs();
    for (size_t i = 0; i < expected.size(); ++i) {
      const Reals wanted = real_values(expected[i]), got = real_values(found[ports_.outputs[i]]);
      require(wanted.size() == got.size(), "output ", in_quotes(outputs_[i].name), " is ", expected[i].type,
              " in one model and ", found[ports_.outputs[i]].type, " in the other");
      outputs_[i].total.add(wanted, got);
      count_top_agreement(expected[i], wanted, got, outputs_[i]);
    }
    std::vector<Array> paired;
    for (const size_t position : ports_.outputs) paired.push_back(found[position]);
    task_.add(inputs, expected, paired, labels);

    // The first model runs again, and after each operator goes on from the second model's result.
    forced_.run(inputs, [&](const runtime::FinishedStep& step) {
      for (ops::Operand* output : step.call.outputs)
        if (const auto pair = pair_of_.find(output->tensor); pair != pair_of_.end() && !step.is_constant)
          force(*pair->second, *output);
    });
  }

  void finish(Accuracy& accuracy) const {
    accuracy.outputs = outputs_;
    accuracy.task = task_;
    for (const Node& node : ports_.found.graph->nodes())
      for (const Tensor* y : node.outputs()) {
        if (const auto pair = second_pair_of_.find(y);
            pair != second_pair_of_.end() && pair->second->accuracy.total.count > 0)
          accuracy.layers.push_back(without_corrections(pair->second->accuracy));
        if (conversions_.contains(y)) accuracy.layers.push_back(conversions_.at(y));
      }
  }

 private:
  static ops::RunSettings unfused(ops::RunSettings settings, std::optional<kernels::Rounding> rounding) {
    settings.fuses = false;
    settings.rounding = rounding.value_or(settings.rounding);
    return settings;
  }

  // The reference stays in float32, unless the user names a mode for each model.
  static kernels::Rounding first_rounding(const CompareOptions& options) {
    const bool is_for_second = options.settings.rounding == kernels::Rounding::float16 && !options.second_rounding;
    return is_for_second ? kernels::Rounding::away_from_zero : options.settings.rounding;
  }

  static bool has_gains(const SharedTensor& pair) { return is_equalized(*pair.first) || is_equalized(*pair.second); }

  void run_both(const std::vector<Array>& inputs, bool measures_conversions) {
    first_.run(inputs, [&](const runtime::FinishedStep& step) {
      for (const ops::Operand* output : step.call.outputs)
        if (pair_of_.contains(output->tensor) && !step.is_constant)
          pair_of_[output->tensor]->expected = reals_of(*output);
    });
    std::vector<Array> own(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& port = *ports_.found.graph->inputs()[ports_.inputs[i]];
      own[ports_.inputs[i]] = converted(inputs[i], port.dtype(), port.quant());
    }
    second_.run(own, [&](const runtime::FinishedStep& step) {
      for (const ops::Operand* output : step.call.outputs) {
        if (step.is_constant) continue;
        if (second_pair_of_.contains(output->tensor))
          second_pair_of_[output->tensor]->found = reals_of(*output);
        else if (step.call.node.op == Op::QUANTIZE && measures_conversions)
          measure_conversion(step.call);
      }
    });
  }

  // A QUANTIZE that the first model lacks is compared with its own input.
  void measure_conversion(const ops::Call& call) {
    const Tensor& y = *call.out().tensor;
    TensorAccuracy& accuracy = conversions_.try_emplace(&y, TensorAccuracy{y.name, "QUANTIZE"}).first->second;
    const ops::Bounds<float> bounds = ops::distinguished_range(y, std::min(bit_width(y.dtype()), 24));
    const Reals before = as_read(reals_of(call.in()), bounds), after = as_read(reals_of(call.out()), bounds);
    accuracy.total.add(before, after);
    accuracy.added = accuracy.total;
    for (const float value : before) accuracy.clipped += is_clipped(value, y.type) ? 1 : 0;
  }

  static Reals as_read(Reals values, const ops::Bounds<float>& bounds) {
    for (float& value : values) value = bounds.clamp(value);
    return values;
  }

  static bool is_clipped(float value, const Type& type) {
    if (!type.is_quantized()) return false;
    const auto [least, most] = ops::range_of(type.dtype);
    const float stored = value / type.quant.scale() + static_cast<float>(type.quant.zero_point());
    return stored < static_cast<float>(least - 1) || stored > static_cast<float>(most + 1);
  }

  static void force(SharedTensor& pair, ops::Operand& output) {
    if (pair.found.size() != output.size() || pair.expected.size() != output.size() ||
        (has_known_shape(*pair.second) && pair.second->shape() != output.shape()))
      return;
    for (size_t i = 0; i < pair.found.size(); ++i) pair.found[i] /= pair.gain(i);
    const Reals expected = as_read(pair.expected, pair.distinguished()),
                found = as_read(pair.found, pair.distinguished());
    const Reals ideal = as_read(reals_of(output), pair.distinguished());
    pair.accuracy.total.add(expected, found);
    pair.accuracy.added.add(ideal, found);
    pair.accuracy.inherited.add(expected, ideal);
    for (size_t i = 0; i < expected.size(); ++i)
      pair.accuracy.clipped += is_clipped(expected[i] * pair.gain(i), pair.second->type) ? 1 : 0;
    std::ranges::copy(from_real_values(output.type, pair.found).data.span(), output.bytes);
  }

  EntryPair ports_;
  runtime::Interpreter first_;
  runtime::Interpreter forced_;
  runtime::Interpreter second_;
  std::deque<SharedTensor> shared_;
  std::unordered_map<const Tensor*, SharedTensor*> pair_of_;
  std::unordered_map<const Tensor*, SharedTensor*> second_pair_of_;
  std::unordered_map<const Tensor*, TensorAccuracy> conversions_;
  std::vector<TensorAccuracy> outputs_;
  TaskScores task_;
};

// Other tools rename inputs and outputs.
EntryPair pair_main_subgraphs(const Model& first, const Model& second, std::vector<std::string>& notes) {
  const auto is_main = [&](const EntryPair& pair) {
    return pair.expected.subgraph == first.main_index() && pair.found.subgraph == second.main_index();
  };
  try {
    for (const EntryPair& pair : pair_interfaces(first, second, {.narrowed_io = true, .retyped = true}))
      if (is_main(pair)) return pair;
  } catch (const Error&) {
    notes.emplace_back("the names of inputs and outputs differ, so they are paired by position");
  }
  return within(
      [] { return "the second model has a different interface"; },
      [&] {
        return pair_interfaces(first, second, {.by_position = true, .narrowed_io = true, .retyped = true}).front();
      });
}

SampleSet samples_for(const Model& model, const EntryPoint& entry, const CompareOptions& options) {
  if (options.opened) return *options.opened;
  if (!options.samples.empty()) return samples_in(entry, options.samples, options.normalization);
  if (options.input_files.size() == 1 &&
      (options.input_files[0].ends_with(".npz") || options.input_files[0].ends_with(".npy")))
    return open_samples(entry, options.input_files[0], options.normalization);
  if (!options.input_files.empty()) return open_inputs(entry, options.input_files, options.normalization, true);
  return {
      .count = 4,
      .at =
          [&model](size_t i) {
            return sample_inputs(model, model.main(), {i % 2 == 0 ? Sample::smooth : Sample::random, Stretch::even, i});
          },
      .name = [](size_t) { return "generated inputs"; },
      .warning = "the inputs are generated, so real ones (--input) may show other errors"};
}

std::vector<const TensorAccuracy*> five_highest(const std::vector<TensorAccuracy>& layers, double least,
                                                const std::function<double(const TensorAccuracy&)>& measure) {
  std::vector<const TensorAccuracy*> found;
  for (const TensorAccuracy& layer : layers)
    if (measure(layer) > least) found.push_back(&layer);
  std::ranges::stable_sort(found, std::greater(), [&](const TensorAccuracy* layer) { return measure(*layer); });
  found.resize(std::min<size_t>(found.size(), 5));
  return found;
}

}  // namespace

std::vector<const TensorAccuracy*> Accuracy::worst_layers() const {
  return five_highest(layers, -std::numeric_limits<double>::infinity(),
                      [](const TensorAccuracy& layer) { return layer.added.has_nan ? INFINITY : -layer.added.snr(); });
}

std::vector<const TensorAccuracy*> Accuracy::clipped_layers() const {
  return five_highest(layers, 1e-4, &TensorAccuracy::clipped_share);
}

Accuracy compare_models(const Model& first, const Model& second, const CompareOptions& options) {
  Accuracy accuracy;
  const EntryPair ports = pair_main_subgraphs(first, second, accuracy.notes);
  SampleSet samples = samples_for(first, ports.expected, options);
  add_labels(samples, ports.expected, options.truth);
  const auto for_each_sample = [&](const auto& step) {
    for (size_t i = 0; i < samples.count; ++i) {
      const std::vector<Array> inputs = samples.at(i);
      within([&] { return cat("on ", samples.name(i)); }, [&] { step(inputs, i); });
    }
  };
  AccuracyMeter meter(first, second, ports, options);
  if (meter.needs_gains()) for_each_sample([&](const auto& inputs, size_t) { meter.measure_gains(inputs); });
  for_each_sample([&](const auto& inputs, size_t i) { meter.measure(inputs, samples.labels_of(i)); });
  meter.finish(accuracy);
  accuracy.samples = samples.count;
  if (!samples.warning.empty()) accuracy.notes.push_back(samples.warning);
  if (samples.skipped_files > 0)
    accuracy.notes.push_back(cat("skipped ", count_of(samples.skipped_files, "other file")));
  return accuracy;
}

}  // namespace opfit

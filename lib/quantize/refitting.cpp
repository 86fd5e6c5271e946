#include "quantize/refitting.hpp"

#include "base/parallel.hpp"
#include "quantize/moments.hpp"
#include "runtime/interpreter.hpp"
#include "runtime/node_runner.hpp"

namespace opfit::quantizer {
namespace {

constexpr size_t max_samples = 48;
constexpr size_t max_sample_bytes = size_t{768} << 20;
constexpr size_t max_refitted_depth = 2400;  // the work is cubic in it

// Takes several samples through a graph together, one node at a time, and holds only the tensors still to be read.
class Lockstep {
 public:
  Lockstep(const Model& model, const Calibration& calibration, const std::vector<size_t>& samples)
      : model_(model), calibration_(calibration), next_(model.main().nodes().begin()), samples_(samples.size()) {
    for (const size_t sample : samples) {
      const std::vector<Array> inputs = calibration.samples().at(sample);
      for (size_t i = 0; i < inputs.size(); ++i) values_[model.main().inputs()[i]].arrays.push_back(inputs[i]);
    }
  }

  // Runs the nodes before it, and gives its data for each sample.
  const std::vector<Array>& input_of(const Node& layer) {
    for (; &*next_ != &layer; ++next_) run(*next_);
    return values_.at(layer.input(In::data)).arrays;
  }

 private:
  struct Value {
    std::vector<Array> arrays;
    size_t reads = 0;
  };

  void run(const Node& node) {
    const int threads = calibration_.request().settings.threads;
    std::vector<std::optional<runtime::NodeRunner>> runners(threads);
    std::vector<std::vector<Array>> results(samples_);
    for_each_task(samples_, threads, [&](size_t sample, int thread) {
      if (!runners[thread]) runners[thread].emplace(&model_, node, calibration_.settings());
      results[sample] =
          runners[thread]->run([&](const Tensor& x) -> const Array& { return values_.at(&x).arrays[sample]; });
    });
    for (const std::vector<Array>& outputs : results)
      for (size_t i = 0; i < outputs.size(); ++i)
        if (!node.output(i)->uses().empty()) values_[node.output(i)].arrays.push_back(outputs[i]);
    for (const Tensor* x : node.inputs())
      if (const auto held = values_.find(x); held != values_.end() && ++held->second.reads == x->uses().size())
        values_.erase(held);
  }

  const Model& model_;
  const Calibration& calibration_;
  std::list<Node>::const_iterator next_;
  size_t samples_;
  std::unordered_map<const Tensor*, Value> values_;
};

// With four sums, which the compiler can vectorise.
double dot(const double* a, const double* b, size_t count) {
  std::array<double, 4> sums{};
  size_t i = 0;
  for (; i + 4 <= count; i += 4)
    for (size_t lane = 0; lane < 4; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// The Cholesky factor L of the inputs' covariance, with a ridge that grows as the data get scarce.
class Covariance {
 public:
  explicit Covariance(const Moments& moments) : size_(moments.inputs), lower_(size_ * size_) {
    double power = 0;
    for (size_t i = 0; i < size_; ++i) power += moments.covariance(i, i) + 1e-3 * moments.mean(i) * moments.mean(i);
    const double ridge = 1e-20 + power * (1e-4 / static_cast<double>(size_) + 1 / moments.count());
    for (size_t i = 0; i < size_; ++i) {
      for (size_t j = 0; j < i; ++j) row(i)[j] = (moments.covariance(i, j) - dot(row(i), row(j), j)) / row(j)[j];
      row(i)[i] = std::sqrt(std::max(moments.covariance(i, i) - dot(row(i), row(i), i), -ridge / 2) + ridge);
    }
  }

  void solve(std::vector<double>& values) const {
    for (size_t i = 0; i < size_; ++i) values[i] = (values[i] - dot(row(i), values.data(), i)) / row(i)[i];
    for (size_t i = size_; i-- > 0;) {
      const double solved = values[i] /= row(i)[i];
      for (size_t j = 0; j < i; ++j) values[j] -= row(i)[j] * solved;
    }
  }

  // Rounds from the last weight to the first, and lets those not yet rounded make up for each error.
  void round(std::span<float> weights, float scale) const {
    std::vector<double> owed(size_);
    for (size_t i = size_; i-- > 0;) {
      const double steps =
          std::clamp<double>(std::round((weights[i] + owed[i] / row(i)[i]) / scale), -INT8_MAX, INT8_MAX);
      const double error = weights[i] - steps * scale;
      weights[i] = static_cast<float>(steps * scale);
      for (size_t j = 0; j < i; ++j) owed[j] += row(i)[j] * error;
    }
  }

 private:
  double* row(size_t i) { return &lower_[i * size_]; }
  const double* row(size_t i) const { return &lower_[i * size_]; }

  size_t size_;
  std::vector<double> lower_;
};

void refit_layer(const Node& exact, const Node& layer, const std::vector<InputPair>& inputs,
                 const ops::RunSettings& settings) {
  const LayerWeights original(exact);
  const std::vector<Moments> groups = measure_moments(exact, original, inputs, settings);
  if (groups.front().count() == 0) return;
  const std::vector<Covariance> covariances(groups.begin(), groups.end());
  const size_t in_group = groups.front().outputs;
  LayerWeights weights = original;
  for_each_task(weights.channels, settings.threads, [&](size_t channel, int) {
    const Moments& moments = groups[channel / in_group];
    std::vector<double> change(weights.depth);
    for (size_t i = 0; i < change.size(); ++i) change[i] = moments.covariance(i, moments.error_of(channel % in_group));
    covariances[channel / in_group].solve(change);
    for (size_t i = 0; i < change.size(); ++i) weights.row(channel)[i] += static_cast<float>(change[i]);
  });
  const Type& input = layer.input(In::data)->type;
  const std::vector<float> scales = weights.scales_between(input, layer.output()->type);
  for_each_task(weights.channels, settings.threads, [&](size_t channel, int) {
    const Moments& moments = groups[channel / in_group];
    covariances[channel / in_group].round(weights.row(channel), scales[channel]);
    double shift = moments.mean(moments.error_of(channel % in_group));
    for (size_t i = 0; i < weights.depth; ++i)
      shift += (original.row(channel)[i] - weights.row(channel)[i]) * moments.mean(i);
    weights.bias[channel] += static_cast<float>(shift);
  });
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(weights.bias, is_finite)) return;
  const auto store = [](Tensor* tensor, const Array& value) {
    std::tie(tensor->type, tensor->data) = std::tie(value.type, value.data);
  };
  store(layer.input(In::weights), weights.int8_filter(scales));
  store(layer.input(In::bias), weights.integer_bias(scales, input));
}

std::vector<const Node*> layers_of(const Model& model) {
  std::vector<const Node*> layers;
  for (const Node& node : model.main().nodes())
    if (ops::is_layer(node)) layers.push_back(&node);
  return layers;
}

// As many samples as fit in memory, evenly spread over the set.
std::vector<size_t> refitting_samples(const Model& model, const Calibration& calibration) {
  const std::vector<size_t>& all = calibration.for_fitting();
  runtime::Interpreter probe(model, calibration.settings());
  probe.set_inputs(calibration.samples().at(all.front()));
  const size_t affordable = std::max<size_t>(1, max_sample_bytes / (probe.arena_size() * 3 / 2 + 1));
  std::vector<size_t> chosen(std::min({all.size(), affordable, max_samples}));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = all[i * all.size() / chosen.size()];
  return chosen;
}

}  // namespace

void refit_layers(const Model& exact, Model& quantized, const Calibration& calibration) {
  const std::vector<size_t> samples = refitting_samples(exact, calibration);
  Lockstep exact_run(exact, calibration, samples), quantized_run(quantized, calibration, samples);
  const std::vector<const Node*> originals = layers_of(exact), layers = layers_of(quantized);
  for (size_t i = 0; i < layers.size(); ++i) {
    calibration.report("fitting layers", i, layers.size());
    const Node &original = *originals[i], &layer = *layers[i];
    const Tensor& filter = *layer.input(In::weights);
    if (filter.dtype() == original.input(In::weights)->dtype() || filter.uses().size() > 1 ||
        layer.input(In::data)->is_constant() || (layer.op == Op::TRANSPOSE_CONV && !has_known_shape(*layer.output())) ||
        filter.shape().elements() / filter.quant().scales.size() > max_refitted_depth)
      continue;
    const std::vector<Array>&wanted = exact_run.input_of(original), &found = quantized_run.input_of(layer);
    std::vector<InputPair> inputs;
    for (size_t sample = 0; sample < samples.size(); ++sample) inputs.push_back({wanted[sample], found[sample]});
    refit_layer(original, layer, inputs, calibration.request().settings);
  }
}

}  // namespace opfit::quantizer

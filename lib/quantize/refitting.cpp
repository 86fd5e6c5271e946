#include "quantize/refitting.hpp"

#include "base/parallel.hpp"
#include "ops/weights.hpp"
#include "ops/work.hpp"
#include "quantize/covariance.hpp"
#include "quantize/moments.hpp"
#include "quantize/weight_compression.hpp"
#include "runtime/interpreter.hpp"
#include "runtime/node_runner.hpp"

namespace opfit::quantizer {
namespace {

constexpr size_t min_wanted_samples = 80, max_wanted_samples = 2048;
constexpr size_t max_sample_bytes = size_t{768} << 20;
constexpr Dim max_refitted_depth = 2400;  // the work is cubic in it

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

// Solves for one layer's weights.
class LayerFit {
 public:
  LayerFit(const Node& exact, const Node& layer, const std::vector<InputPair>& inputs, const ops::RunSettings& settings)
      : layer_(layer),
        filter_(*layer.input(In::weights)),
        original_(exact, filter_.quant().scales.size() == 1),
        weights_(original_),
        groups_(measure_moments(exact, original_, inputs, settings)),
        threads_(settings.threads) {}

  void store_in(Graph& graph) {
    const Type& input = layer_.input(In::data)->type;
    const bool is_static = input.dtype != DType::FLOAT32;
    if (groups_.front().count() == 0) return;
    for (Moments& moments : groups_) moments.has_bias = is_static;
    covariances_ = {groups_.begin(), groups_.end()};
    cancel_inherited_errors();

    const BlockQuantization* blocks = ops::blocks_of(filter_);
    const std::vector<float> scales = blocks != nullptr ? block_scales()
                                      : is_static       ? weights_.scales_between(input, layer_.output()->type)
                                                        : weights_.scales();
    round(scales, blocks != nullptr ? -8 : -INT8_MAX, blocks != nullptr ? 7 : INT8_MAX);
    correct_bias();

    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (!std::ranges::all_of(weights_.bias, is_finite) || !std::ranges::all_of(weights_.values, is_finite)) return;
    const auto store = [&](const Tensor* tensor, const Array& value) {
      std::tie(graph.tensors()[tensor->id()].type, graph.tensors()[tensor->id()].data) =
          std::tie(value.type, value.data);
    };
    if (blocks != nullptr) {
      const CompressedWeights packed = CompressedWeights::int4(weights_.shape, weights_.values, scales);
      store(&filter_, packed.values);
      return store(blocks->scales, packed.block_scales.value_or(Array()));
    }
    store(&filter_, weights_.int8_filter(scales));
    if (is_static) store(layer_.input(In::bias), weights_.integer_bias(scales, input));
  }

 private:
  // Some output channels of one group.
  struct Batch {
    size_t group;
    size_t first;  // in the layer
    size_t count;
  };

  void for_each_batch(const std::function<void(const Batch&)>& work) const {
    const size_t in_group = groups_.front().outputs, lanes = Lanes().size(), batches = (in_group + lanes - 1) / lanes;
    for_each_task(groups_.size() * batches, threads_, [&](size_t task, int) {
      const size_t group = task / batches, start = task % batches * lanes;
      work({group, group * in_group + start, std::min(lanes, in_group - start)});
    });
  }

  void cancel_inherited_errors() {
    for_each_batch([&](const Batch& batch) {
      const Moments& moments = groups_[batch.group];
      std::vector<Lanes> change(weights_.depth);
      for (size_t i = 0; i < change.size(); ++i)
        for (size_t lane = 0; lane < batch.count; ++lane)
          change[i][lane] =
              static_cast<float>(moments.covariance(i, moments.error_of(batch.first % moments.outputs + lane)));
      covariances_[batch.group].solve(change);
      for (size_t lane = 0; lane < batch.count; ++lane)
        for (size_t i = 0; i < change.size(); ++i) weights_.row(batch.first + lane)[i] += change[i][lane];
    });
  }

  std::vector<float> block_scales() const {
    std::vector<float> importance(weights_.depth), scales(weights_.values.size() / int4_block);
    for (size_t i = 0; i < importance.size(); ++i)
      importance[i] = static_cast<float>(std::sqrt(groups_.front().covariance(i, i)));
    for_each_batch([&](const Batch& batch) {
      for (size_t at = batch.first * weights_.depth; at < (batch.first + batch.count) * weights_.depth;
           at += int4_block)
        scales[at / int4_block] = int4_scale(std::span(weights_.values).subspan(at, int4_block),
                                             std::span(importance).subspan(at % weights_.depth, int4_block));
    });
    return scales;
  }

  void round(const std::vector<float>& scales, float least, float most) {
    const size_t in_row = scales.size() / weights_.channels;
    for_each_batch([&](const Batch& batch) {
      std::vector<Lanes> own(weights_.depth), own_scales(in_row);
      for (size_t lane = 0; lane < Lanes().size(); ++lane) {
        const size_t channel = batch.first + std::min(lane, batch.count - 1);
        for (size_t i = 0; i < own.size(); ++i) own[i][lane] = weights_.row(channel)[i];
        for (size_t i = 0; i < in_row; ++i) own_scales[i][lane] = scales[channel * in_row + i];
      }
      covariances_[batch.group].round(own, own_scales, weights_.depth / in_row, least, most);
      for (size_t lane = 0; lane < batch.count; ++lane)
        for (size_t i = 0; i < own.size(); ++i) weights_.row(batch.first + lane)[i] = own[i][lane];
    });
  }

  void correct_bias() {
    for (size_t channel = 0; channel < weights_.channels && groups_.front().has_bias; ++channel) {
      const Moments& moments = groups_[channel / groups_.front().outputs];
      double shift = moments.mean(moments.error_of(channel % moments.outputs));
      for (size_t i = 0; i < weights_.depth; ++i)
        shift += (original_.row(channel)[i] - weights_.row(channel)[i]) * moments.mean(i);
      weights_.bias[channel] += static_cast<float>(shift);
    }
  }

  const Node& layer_;
  const Tensor& filter_;
  const LayerWeights original_;
  LayerWeights weights_;
  std::vector<Moments> groups_;
  std::vector<Covariance> covariances_;
  int threads_;
};

std::vector<const Node*> layers_of(const Model& model) {
  std::vector<const Node*> layers;
  for (const Node& node : model.main().nodes())
    if (ops::is_layer(node)) layers.push_back(&node);
  return layers;
}

// As many samples as fit in memory, evenly spread over the set.
std::vector<size_t> refitting_samples(const Model& model, const Calibration& calibration,
                                      const std::vector<size_t>& all) {
  runtime::Interpreter probe(model, calibration.settings());
  probe.set_inputs(calibration.samples().at(all.front()));
  size_t outputs = 0;  // which are never held
  for (const Tensor* y : model.main().outputs())
    outputs += y->is_static() && y->uses().empty() ? y->type.byte_size() : 0;
  const size_t each = std::max(probe.arena_size() - std::min(outputs, probe.arena_size()), probe.arena_size() / 4);
  const size_t affordable = std::max<size_t>(1, max_sample_bytes / (each * 3 / 2 + 1));
  // A frame of a stream gives a layer one row, where a photo gives it thousands.
  const size_t wanted = std::clamp<size_t>(static_cast<size_t>(2e9 / ops::stored_work(model.main())),
                                           min_wanted_samples, max_wanted_samples);
  std::vector<size_t> chosen(std::min({all.size(), affordable, wanted}));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = all[i * all.size() / chosen.size()];
  return chosen;
}

}  // namespace

void refit_layers(const Model& exact, Model& quantized, const Calibration& calibration,
                  const std::vector<size_t>& offered) {
  const std::vector<size_t> samples = refitting_samples(exact, calibration, offered);
  Lockstep exact_run(exact, calibration, samples), quantized_run(quantized, calibration, samples);
  const std::vector<const Node*> originals = layers_of(exact), layers = layers_of(quantized);
  for (size_t i = 0; i < layers.size(); ++i) {
    calibration.report("fitting layers", i, layers.size());
    const Node &original = *originals[i], &layer = *layers[i];
    const Tensor& filter = *layer.input(In::weights);
    if (filter.dtype() == original.input(In::weights)->dtype() || filter.uses().size() > 1 ||
        layer.input(In::data)->is_constant() || (layer.op == Op::TRANSPOSE_CONV && !has_known_shape(*layer.output())) ||
        filter.shape().elements() / filter.shape()[ops::channel_axis(layer)] > max_refitted_depth)
      continue;
    const std::vector<Array>&wanted = exact_run.input_of(original), &found = quantized_run.input_of(layer);
    std::vector<InputPair> inputs;
    for (size_t sample = 0; sample < samples.size(); ++sample) inputs.push_back({wanted[sample], found[sample]});
    LayerFit(original, layer, inputs, calibration.request().settings).store_in(quantized.main());
  }
}

}  // namespace opfit::quantizer

#include "quantize/samples.hpp"

#include <numeric>

#include "ir/real_values.hpp"
#include "runtime/interpreter.hpp"
#include "transforms/state/ports.hpp"

namespace opfit::quantizer {
namespace {

bool has_one_value(const Array& array) {
  if (bit_width(array.type.dtype) < 8) return false;
  const size_t size = element_size(array.type.dtype);
  return array.data.size() <= size ||
         std::ranges::equal(array.data.span().subspan(size), array.data.span().first(array.data.size() - size));
}

bool is_float_zeros(const Array& array) {
  return array.type.dtype == DType::FLOAT32 && !array.data.empty() && has_one_value(array) &&
         real_values(array)[0] == 0;
}

// Refuses samples that are constant. Usually only the first two need to be read.
void require_variety(const SampleSet& samples, const Graph& graph, bool needs_ranges) {
  const std::vector<Array> first = samples.at(0);
  if (first.empty()) return;
  // Identical samples do no harm unless one is held out, which would make the measured error too small.
  const auto is_flat = [](const Array& array) {
    return array.type.is_real() && array.type.shape.elements() > 1 && has_one_value(array);
  };
  bool are_equal = !SampleSplit(samples.count, false).held_out.empty() || std::ranges::all_of(first, is_flat);
  std::vector<size_t> zeros;
  for (size_t i = 0; needs_ranges && i < first.size(); ++i)
    if (graph.inputs()[i]->is_used() && is_float_zeros(first[i])) zeros.push_back(i);
  for (size_t sample = 1; sample < samples.count && (are_equal || !zeros.empty()); ++sample) {
    const std::vector<Array> next = samples.at(sample);
    are_equal = are_equal && next == first;
    std::erase_if(zeros, [&](size_t i) { return !is_float_zeros(next[i]); });
  }
  if (!zeros.empty())
    fail("the calibration data for input ", in_quotes(graph.inputs()[zeros[0]]->name),
         " is all zeros, so it shows no range; give the values that the model really gets");
  require(!are_equal, "the calibration data is constant; give samples that differ, as real inputs do");
}

SampleSet with_state(SampleSet samples, const Model& model, const std::vector<Feedback>& feedback,
                     const ops::RunSettings& settings) {
  std::vector<Array> state;
  for (const Feedback& port : feedback)
    state.push_back(transforms::initial_state(model, *model.main().inputs()[port.input]));
  const auto states = std::make_shared<std::vector<std::vector<Array>>>();
  const auto joined = [states, feedback, own = samples.at](size_t sample) {
    std::vector<Array> all = own(sample);
    for (size_t i = 0; i < feedback.size(); ++i)
      all.insert(all.begin() + static_cast<Dim>(feedback[i].input), (*states)[sample][i]);
    return all;
  };
  runtime::Interpreter interpreter(model, settings);
  for (size_t sample = 0; sample < samples.count; ++sample) {
    states->push_back(state);
    const std::vector<Array> outputs = interpreter.run(joined(sample));
    for (size_t i = 0; i < feedback.size(); ++i) state[i] = outputs[feedback[i].output];
  }
  samples.at = joined;
  return samples;
}

// Removes a fifth of the samples, or at most `most`, and gives them.
std::vector<size_t> take_fifth(std::vector<size_t>& samples, size_t most, bool is_series) {
  const size_t count = std::min(samples.size() / 5, most), step = count == 0 ? 0 : samples.size() / count;
  std::vector<size_t> taken, left;
  for (size_t i = 0; i < samples.size(); ++i) {
    const bool is_taken = taken.size() < count && (is_series ? i + count >= samples.size() : i % step == step - 1);
    (is_taken ? taken : left).push_back(samples[i]);
  }
  samples = std::move(left);
  return taken;
}

}  // namespace

std::vector<Feedback> feedback_of(const Graph& graph, const std::vector<StatePort>& ports) {
  std::vector<Feedback> feedback;
  for (size_t input = 0; input < graph.inputs().size(); ++input)
    if (const auto port = std::ranges::find(ports, graph.inputs()[input]->name, &StatePort::input); port != ports.end())
      if (const auto output = std::ranges::find(graph.outputs(), port->output, &Tensor::name);
          output != graph.outputs().end())
        feedback.push_back({input, static_cast<size_t>(output - graph.outputs().begin())});
  return feedback;
}

SampleSet calibration_samples(const Model& model, const std::vector<StatePort>& ports, const Request& request) {
  const std::vector<Feedback> feedback = feedback_of(model.main(), ports);
  const auto closed =
      feedback.empty() ? nullptr : std::make_shared<Model>(transforms::with_state_fed_back(model, ports));
  const EntryPoint entry = EntryPoint::of(closed ? *closed : model);
  SampleSet samples = request.open_samples(entry);
  require_variety(samples, *entry.graph, is_static(request.mode));
  if (!closed) return samples;
  samples.at = [closed, at = samples.at](size_t sample) { return at(sample); };  // which refers to `closed`
  return with_state(std::move(samples), model, feedback, request.settings);
}

SampleSplit::SampleSplit(size_t count, bool is_series) : fitting(count) {
  constexpr size_t min_to_choose_apart = 10;
  std::iota(fitting.begin(), fitting.end(), 0);
  held_out = take_fifth(fitting, is_series ? 5000 : 200, is_series);
  known = fitting;
  choosing = count < min_to_choose_apart || is_series ? fitting : take_fifth(fitting, 32, false);
  // The stretches of a stream differ more than the weights can overfit, so a series chooses on a long one.
  choosing.resize(std::min<size_t>(choosing.size(), 4000));
}

SampleSet held_out_samples(const SampleSet& samples, bool is_series) {
  const SampleSplit split(samples.count, is_series);
  return samples.subset(split.held_out.empty() ? split.fitting : split.held_out);
}

}  // namespace opfit::quantizer

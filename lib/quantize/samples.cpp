#include "quantize/samples.hpp"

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
  bool are_equal = !held_out_positions(samples.count).empty() || std::ranges::all_of(first, is_flat);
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

SampleSet with_state(SampleSet samples, const Model& model, const ops::RunSettings& settings) {
  const Tensors& inputs = model.main().inputs();
  std::vector<Array> state;
  for (const Tensor* input : inputs)
    if (input->is_state_port) state.push_back(transforms::initial_state(model, *input));
  const auto states = std::make_shared<std::vector<std::vector<Array>>>();
  const auto joined = [states, own = samples.at](size_t sample) {
    std::vector<Array> all = own(sample);
    all.insert(all.end(), (*states)[sample].begin(), (*states)[sample].end());
    return all;
  };
  runtime::Interpreter interpreter(model, settings);
  for (size_t sample = 0; sample < samples.count; ++sample) {
    states->push_back(state);
    const std::vector<Array> outputs = interpreter.run(joined(sample));
    state.assign(outputs.end() - std::ssize(state), outputs.end());
  }
  samples.at = joined;
  return samples;
}

}  // namespace

SampleSet calibration_samples(const PassContext& context, const Request& request) {
  const bool has_ports = std::ranges::any_of(context.model.main().inputs(), &Tensor::is_state_port);
  const auto closed =
      has_ports ? std::make_shared<Model>(transforms::with_state_fed_back(context.model, context.log.state_ports))
                : nullptr;
  const EntryPoint entry = EntryPoint::of(has_ports ? *closed : context.model);
  SampleSet samples = request.open_samples(entry);
  require_variety(samples, *entry.graph, is_static(request.mode));
  if (!has_ports) return samples;
  samples.at = [closed, at = samples.at](size_t sample) { return at(sample); };  // which refers to `closed`
  return with_state(std::move(samples), context.model, request.settings);
}

std::vector<size_t> held_out_positions(size_t count) {
  constexpr size_t max_held_out = 32;
  const size_t step = std::max<size_t>(5, count / max_held_out);
  std::vector<size_t> positions;
  for (size_t i = step - 1; i < count && positions.size() < max_held_out; i += step) positions.push_back(i);
  return positions;
}

SampleSet held_out_samples(const SampleSet& samples) {
  const std::vector<size_t> positions = held_out_positions(samples.count);
  if (positions.empty()) return {samples.count, samples.at, samples.name};
  return {positions.size(), [=](size_t i) { return samples.at(positions[i]); },
          [=](size_t i) { return samples.name(positions[i]); }};
}

}  // namespace opfit::quantizer

#include <cmath>
#include <numeric>
#include <span>

#include "kernels/quantization/dynamic_quantization.hpp"
#include "kernels/recurrent/lstm.hpp"

namespace opfit::kernels {
namespace {

// The vector of a matrix-vector product. For int8 matrices it is also quantised, to `scale` times `steps`.
struct LstmVector {
  std::span<const float> reals;
  const int16_t* steps = nullptr;
  float scale = 0;
};

// Separate partial sums let the compiler use vectors.
float float_dot(const float* weights, std::span<const float> values) {
  std::array<float, 8> sums{};
  size_t i = 0;
  for (; i + sums.size() <= values.size(); i += sums.size())
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += weights[i + lane] * values[i + lane];
  float sum = std::accumulate(sums.begin(), sums.end(), 0.0F);
  for (; i < values.size(); ++i) sum += weights[i] * values[i];
  return sum;
}

void add_product(const LstmTensor& matrix, const LstmVector& vector, std::span<float> sums) {
  const size_t size = vector.reals.size();
  for (size_t row = 0; row < sums.size(); ++row) {
    if (matrix.is_vector)
      sums[row] +=
          (matrix.is_float ? matrix.as<float>()[row] : matrix.scale * matrix.as<int8_t>()[row]) * vector.reals[row];
    else if (matrix.is_float)
      sums[row] += float_dot(matrix.as<float>() + row * size, vector.reals);
    else if (vector.steps == nullptr)
      sums[row] += matrix.scale *
                   std::inner_product(vector.reals.begin(), vector.reals.end(), matrix.as<int8_t>() + row * size, 0.0F);
    else
      sums[row] += static_cast<float>(lstm_dot(matrix.as<int8_t>() + row * size, vector.steps, size)) *
                   (vector.scale * matrix.scale);
  }
}

void start_from(const LstmTensor& bias, std::span<float> sums) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = bias ? bias.as<float>()[i] : 0;
}

void normalize_float_gate(const LstmGate& gate, std::span<float> sums) {
  const auto count = static_cast<float>(sums.size());
  const float mean = std::accumulate(sums.begin(), sums.end(), 0.0F) / count;
  float squares = 0;
  for (const float sum : sums) squares += (sum - mean) * (sum - mean);
  const float per_deviation = 1 / std::sqrt(squares / count + 1e-8F);
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = (sums[i] - mean) * per_deviation * gate.norm.as<float>()[i] + gate.bias.as<float>()[i];
}

void clip_reals(std::span<float> values, float limit) {
  if (limit > 0)
    for (float& value : values) value = std::clamp(value, -limit, limit);
}

class FloatLstm {
 public:
  FloatLstm(const Lstm& lstm, float* scratch)
      : lstm_(lstm), gates_(scratch), steps_(reinterpret_cast<int16_t*>(scratch + 4 * lstm.cells)) {}

  void step(std::span<const float> input, std::span<float> state, std::span<float> cell) const {
    const LstmVector present = multiplicand(input, steps_);
    const LstmVector past = multiplicand(state, steps_ + input.size());
    const auto opened = [&](Lstm::Gate which) { return open(which, present, past, cell); };
    const float* admit = lstm_.gates[Lstm::input_gate].from_input ? opened(Lstm::input_gate) : nullptr;
    const float* keep = opened(Lstm::forget_gate);
    const float* news = opened(Lstm::cell_gate);
    for (size_t i = 0; i < cell.size(); ++i)
      cell[i] = keep[i] * cell[i] + (admit != nullptr ? admit[i] : 1 - keep[i]) * news[i];
    clip_reals(cell, lstm_.cell_clip);

    const float* show = opened(Lstm::output_gate);
    const std::span hidden = lstm_.projection ? std::span(gates_, cell.size()) : state;
    for (size_t i = 0; i < cell.size(); ++i) hidden[i] = show[i] * lstm_.activation(cell[i]);
    if (!lstm_.projection) return;
    start_from(lstm_.projection_bias, state);
    add_product(lstm_.projection, multiplicand(hidden, steps_), state);
    clip_reals(state, lstm_.projection_clip);
  }

 private:
  LstmVector multiplicand(std::span<const float> reals, int16_t* steps) const {
    if (lstm_.gates[Lstm::output_gate].from_input.is_float || !lstm_.rounds_inputs) return {reals};
    const DynamicQuantization q = DynamicQuantization::of(reals, lstm_.quantizes_asymmetrically);
    q.quantize(reals, [&](size_t i, int8_t byte) { steps[i] = static_cast<int16_t>(byte - q.zero_point); });
    return {reals, steps, q.scale};
  }

  const float* open(Lstm::Gate which, const LstmVector& input, const LstmVector& state, std::span<float> cell) const {
    const LstmGate& gate = lstm_.gates[which];
    const std::span sums(gates_ + which * lstm_.cells, lstm_.cells);
    start_from(gate.norm ? LstmTensor() : gate.bias, sums);
    add_product(gate.from_input, input, sums);
    add_product(gate.from_state, state, sums);
    if (gate.peephole) add_product(gate.peephole, {cell}, sums);
    if (gate.norm) normalize_float_gate(gate, sums);
    for (float& sum : sums) sum = which == Lstm::cell_gate ? lstm_.activation(sum) : 1 / (1 + std::exp(-sum));
    return sums.data();
  }

  const Lstm& lstm_;
  float* gates_;
  int16_t* steps_;
};

}  // namespace

void run_float_lstm(const Lstm& lstm, void* scratch) {
  const FloatLstm layer(lstm, static_cast<float*>(scratch));
  for (size_t sequence = 0; sequence < lstm.batch; ++sequence) {
    const std::span state(lstm.state.as<float>() + sequence * lstm.outputs, lstm.outputs);
    const std::span cell(lstm.cell.as<float>() + sequence * lstm.cells, lstm.cells);
    for (size_t step = 0; step < lstm.steps; ++step) {
      const size_t row = lstm.row(sequence, step);
      layer.step({lstm.input.as<float>() + row * lstm.inputs, lstm.inputs}, state, cell);
      std::ranges::copy(state, lstm.output.as<float>() + row * lstm.outputs);
    }
  }
}

}  // namespace opfit::kernels

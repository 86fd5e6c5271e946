#include <cmath>
#include <limits>

#include "kernels/quantization/fixed_point.hpp"
#include "kernels/quantization/fixed_point_math.hpp"
#include "kernels/quantization/fixed_point_sigmoid.hpp"
#include "kernels/recurrent/lstm.hpp"

namespace opfit::kernels {
namespace {

template <class T>
T saturated_to(int64_t value) {
  return static_cast<T>(std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// A clip limit as a quantised value. A limit that rounds down to 0 disables clipping.
template <class T>
T clipped_to(T value, float steps) {
  if (!(steps >= 1)) return value;
  const auto limit = static_cast<T>(std::min<float>(steps, std::numeric_limits<T>::max()));
  return std::clamp<T>(value, static_cast<T>(-limit), limit);
}

void centre_on_zero(const int8_t* values, size_t size, int32_t zero_point, int16_t* out) {
  for (size_t i = 0; i < size; ++i) out[i] = static_cast<int16_t>(values[i] - zero_point);
}

int64_t rescaled_row(const LstmTensor& matrix, size_t row, const int16_t* values, size_t size, const int32_t* bias,
                     Multiplier multiplier) {
  const int64_t sum = lstm_dot(matrix.as<int8_t>() + row * size, values, size);
  return rescale(static_cast<int32_t>(sum + (bias != nullptr ? bias[row] : 0)), multiplier);
}

// To Q3.12. The mean and the normalised values carry 10 more bits.
void normalize_gate(const LstmGate& gate, int16_t* sums, size_t size) {
  int64_t total = 0;
  int64_t squares = 0;
  for (size_t i = 0; i < size; ++i) {
    total += sums[i];
    squares += int64_t{sums[i]} * sums[i];
  }
  const auto count = static_cast<int64_t>(size);
  const int64_t mean = total * 1024 / count;
  auto variance = static_cast<int32_t>((squares * ((1 << 20) / count) - mean * mean) / (1 << 20));
  if (variance < 1) variance = static_cast<int32_t>(std::clamp(10000 * gate.norm.scale, 1.0F, 0x1p30F));
  const Multiplier per_deviation = inverse_square_root(variance);
  Multiplier to_result = Multiplier::of(gate.norm.scale);
  to_result.shift += 12;
  for (size_t i = 0; i < size; ++i) {
    const int64_t normal = rescale(static_cast<int32_t>(int64_t{1024} * sums[i] - mean), per_deviation);
    const auto weighted = static_cast<int32_t>(normal * gate.norm.as<int16_t>()[i] + gate.bias.as<int32_t>()[i]);
    sums[i] = saturated_to<int16_t>(rescale(rounding_shift(weighted, 10), to_result));
  }
}

// Scales are combined in single precision, as LiteRT combines them.
class IntegerLstm {
 public:
  IntegerLstm(const Lstm& lstm, int16_t* scratch)
      : lstm_(lstm), gates_(scratch), input_(gates_ + 4 * lstm.cells), state_(input_ + lstm.inputs) {}

  void step(const int8_t* input, int8_t* state, int16_t* cell) const {
    centre_on_zero(input, lstm_.inputs, lstm_.input.zero_point, input_);
    centre_on_zero(state, lstm_.outputs, lstm_.state.zero_point, state_);
    const int16_t* admit = lstm_.gates[Lstm::input_gate].from_input ? open(Lstm::input_gate, cell) : nullptr;
    const int16_t* keep = open(Lstm::forget_gate, cell);
    const int16_t* news = open(Lstm::cell_gate, cell);
    const float clip = lstm_.cell_clip / lstm_.cell.scale;
    for (size_t i = 0; i < lstm_.cells; ++i) {
      const int32_t share = admit != nullptr ? admit[i] : INT16_MAX - keep[i];
      const int32_t sum =
          rounding_shift(keep[i] * cell[i], 15) + rounding_shift(share * news[i], 15 + lstm_.cell_integer_bits);
      cell[i] = clipped_to(saturated_to<int16_t>(sum), clip);
    }
    emit(open(Lstm::output_gate, cell), cell, state);
  }

 private:
  const int16_t* open(Lstm::Gate which, const int16_t* cell) const {
    const LstmGate& gate = lstm_.gates[which];
    const float unit = gate.norm ? gate.sum_scale : 0x1p-12F;
    const Multiplier of_input = Multiplier::of(gate.from_input.scale * lstm_.input.scale / unit);
    const Multiplier of_state = Multiplier::of(gate.from_state.scale * lstm_.state.scale / unit);
    const Multiplier of_cell = Multiplier::of(std::ldexp(gate.peephole.scale, lstm_.cell_integer_bits - 15) / unit);
    const int32_t* bias = gate.norm ? nullptr : gate.bias.as<int32_t>();
    int16_t* sums = gates_ + which * lstm_.cells;
    for (size_t i = 0; i < lstm_.cells; ++i) {
      auto sum = saturated_to<int16_t>(rescaled_row(gate.from_input, i, input_, lstm_.inputs, bias, of_input));
      sum = saturated_to<int16_t>(sum + rescaled_row(gate.from_state, i, state_, lstm_.outputs, nullptr, of_state));
      if (gate.peephole)
        sum = saturated_to<int16_t>(int64_t{sum} + rescale(gate.peephole.as<int16_t>()[i] * cell[i], of_cell));
      sums[i] = sum;
    }
    if (gate.norm) normalize_gate(gate, sums, lstm_.cells);
    for (size_t i = 0; i < lstm_.cells; ++i)
      sums[i] = which == Lstm::cell_gate ? tanh_q15(sums[i], 3) : logistic_q15(sums[i]);
    return sums;
  }

  void emit(const int16_t* show, const int16_t* cell, int8_t* state) const {
    const Multiplier to_hidden = Multiplier::of(static_cast<float>(0x1p-30 / lstm_.hidden.scale));
    // Before a projection LiteRT subtracts the zero point, which decides where values saturate.
    const int64_t zero = lstm_.projection ? -lstm_.hidden.zero_point : lstm_.hidden.zero_point;
    int16_t* hidden = gates_;
    for (size_t i = 0; i < lstm_.cells; ++i) {
      const int32_t product = show[i] * tanh_q15(cell[i], lstm_.cell_integer_bits);
      hidden[i] = static_cast<int16_t>(saturated_to<int8_t>(rescale(product, to_hidden) + zero) - zero);
    }
    if (!lstm_.projection) {
      for (size_t i = 0; i < lstm_.cells; ++i) state[i] = static_cast<int8_t>(hidden[i] + zero);
      return;
    }
    const Multiplier to_state = Multiplier::of(lstm_.projection.scale * lstm_.hidden.scale / lstm_.state.scale);
    const float clip = lstm_.projection_clip / lstm_.output.scale;
    for (size_t i = 0; i < lstm_.outputs; ++i) {
      const int64_t sum =
          rescaled_row(lstm_.projection, i, hidden, lstm_.cells, lstm_.projection_bias.as<int32_t>(), to_state);
      state[i] = clipped_to(saturated_to<int8_t>(sum + lstm_.state.zero_point), clip);
    }
  }

  const Lstm& lstm_;
  int16_t* gates_;
  int16_t* input_;  // this and the next have their zero points subtracted
  int16_t* state_;
};

}  // namespace

void run_integer_lstm(const Lstm& lstm, void* scratch) {
  const IntegerLstm layer(lstm, static_cast<int16_t*>(scratch));
  for (size_t sequence = 0; sequence < lstm.batch; ++sequence) {
    int8_t* state = lstm.state.as<int8_t>() + sequence * lstm.outputs;
    for (size_t step = 0; step < lstm.steps; ++step) {
      const size_t row = lstm.row(sequence, step);
      layer.step(lstm.input.as<int8_t>() + row * lstm.inputs, state, lstm.cell.as<int16_t>() + sequence * lstm.cells);
      std::copy_n(state, lstm.outputs, lstm.output.as<int8_t>() + row * lstm.outputs);
    }
  }
}

}  // namespace opfit::kernels

// An LSTM layer, run over a batch of sequences.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace opfit::kernels {

struct LstmTensor {
  void* data = nullptr;  // null for a part that the layer lacks
  bool is_float = true;
  bool is_vector = false;  // where a matrix is expected, its diagonal
  float scale = 0;
  int32_t zero_point = 0;

  explicit operator bool() const { return data != nullptr; }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

struct LstmGate {
  LstmTensor from_input;  // [cells, inputs]
  LstmTensor from_state;  // [cells, outputs]
  LstmTensor peephole;    // this and the next two are [cells]
  LstmTensor norm;
  LstmTensor bias;
  float sum_scale = 0;  // of an integer layer's sum before its normalisation
};

struct Lstm {
  enum Gate : uint8_t { input_gate, forget_gate, cell_gate, output_gate };

  size_t batch = 0;
  size_t steps = 0;
  size_t inputs = 0;  // none of these three is 0
  size_t cells = 0;
  size_t outputs = 0;
  bool is_time_major = false;

  LstmTensor input;
  LstmTensor output;
  LstmTensor state;  // [batch, outputs]; this and `cell` are updated
  LstmTensor cell;   // [batch, cells]
  // Without weights for the input gate, it is one minus the forget gate.
  std::array<LstmGate, 4> gates;
  LstmTensor projection;  // [outputs, cells]; without it the two are equal
  LstmTensor projection_bias;
  float cell_clip = 0;  // these two apply if they are positive
  float projection_clip = 0;

  // For float layers only.
  float (*activation)(float) = nullptr;
  bool quantizes_asymmetrically = false;
  bool rounds_inputs = true;  // of int8 matrices

  // For integer layers only.
  LstmTensor hidden;          // the quantisation of the projection's input
  int cell_integer_bits = 0;  // 0 to 6

  // Which row of the input and the output belongs to a step of a sequence.
  size_t row(size_t sequence, size_t step) const {
    return is_time_major ? step * batch + sequence : sequence * steps + step;
  }
  size_t scratch_bytes() const { return (4 * cells + std::max(cells, inputs + outputs)) * sizeof(float); }
};

// Everything is float32, except that matrices and peepholes may be int8: the vectors they multiply are then quantised
// dynamically.
void run_float_lstm(const Lstm& lstm, void* scratch);

// Input, output, state and matrices are int8; cell, peepholes and norms int16; biases int32. Sums wrap at 32 bits.
void run_integer_lstm(const Lstm& lstm, void* scratch);

// Wraps at 32 bits.
inline int32_t lstm_dot(const int8_t* weights, const int16_t* values, size_t size) {
  uint32_t sum = 0;
  for (size_t i = 0; i < size; ++i) sum += static_cast<uint32_t>(weights[i] * values[i]);
  return static_cast<int32_t>(sum);
}

}  // namespace opfit::kernels

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/quantization/fixed_point.hpp"

namespace opfit::kernels {

// One row of `depth` > 0 elements.
void softmax(const float* in, size_t depth, float beta, float* out);
void log_softmax(const float* in, size_t depth, float* out);

// Into Q0.15. `step` is beta times the input's scale, and positive.
class Int16Softmax {
 public:
  explicit Int16Softmax(double step);

  void run(const int16_t* in, size_t depth, int16_t* out) const;

 private:
  Multiplier to_exp_argument_;
};

// Softmax of 8-bit rows, into the whole range of an 8- or 16-bit type, as TFLite's reference kernel computes it.
class QuantizedSoftmax {
 public:
  // `step` is beta times the input's scale, and positive.
  explicit QuantizedSoftmax(double step);

  template <class In, class Out>
  void run(const In* in, size_t depth, Out* out, size_t rows = 1) const;

  // Log-softmax. The output has scale 1/16, and its zero point is the type's largest value.
  template <class T>
  void run_log(const T* in, size_t depth, T* out) const;

 private:
  // Has 19 fraction bits.
  template <class In>
  uint64_t sum_of_exps(const In* in, size_t depth, In largest) const;

  // Both are indexed by the row's maximum minus the element.
  std::array<int32_t, 256> exponent_below_maximum_{};  // Q5.26
  std::array<int32_t, 256> exp_below_maximum_{};       // Q0.31
};

}  // namespace opfit::kernels

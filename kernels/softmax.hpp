#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace opfit::kernels {

// One row of `depth` > 0 elements.
void softmax(const float* in, size_t depth, float beta, float* out);

// Softmax of 8-bit rows, into the whole range of an 8- or 16-bit type, as TFLite's reference kernel computes it.
class QuantizedSoftmax {
 public:
  // `step` is beta times the input's scale, and positive.
  explicit QuantizedSoftmax(double step);

  template <class In, class Out>
  void run(const In* in, size_t depth, Out* out) const;

 private:
  std::array<int32_t, 256> exp_below_maximum_{};  // Q0.31, by how many steps an element is below its row's maximum
};

}  // namespace opfit::kernels

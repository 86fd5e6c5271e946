#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/quantization/fixed_point.hpp"

namespace opfit::kernels {

// One step of a layer that filters its input across features, and then over time. Each filter's new value joins the
// end of its row of the state, and the oldest leaves. A unit's result is the sum of `rank` filters' weighted rows.
//
// The input is [batch, features], the feature weights [units * rank, features], the time weights
// [units * rank, memory], the state [batch, units * rank, memory] and the output [batch, units]. The bias may be null.
struct Svdf {
  size_t batch = 0;
  size_t features = 0;
  size_t units = 0;
  size_t rank = 0;
  size_t memory = 0;  // not 0

  const void* input = nullptr;
  const void* feature_weights = nullptr;
  const void* time_weights = nullptr;
  const void* bias = nullptr;
  void* state = nullptr;
  void* output = nullptr;
};

void run_float_svdf(const Svdf& svdf);

// For int8 weights, with everything else in float32.
struct HybridSvdfScales {
  float feature_weights = 0;
  float time_weights = 0;
  bool rounds_input = true;  // to 8 bits
  bool is_asymmetric = false;
};

// `scratch` holds `features` floats.
void run_hybrid_svdf(const Svdf& svdf, const HybridSvdfScales& scales, float* scratch);

struct IntegerSvdfScales {
  Multiplier to_state;
  Multiplier to_output;
  int32_t input_zero_point = 0;
  int32_t state_zero_point = 0;
  int32_t output_zero_point = 0;
  Rounding rounding = Rounding::away_from_zero;
};

// The state and the time weights are both int16 or both int8, the bias is int32, and the rest int8. Sums wrap at
// 32 bits.
template <class State>
void run_integer_svdf(const Svdf& svdf, const IntegerSvdfScales& scales);

}  // namespace opfit::kernels

#include "kernels/recurrent/svdf.hpp"

#include <algorithm>
#include <limits>

#include "kernels/quantization/dynamic_quantization.hpp"

namespace opfit::kernels {
namespace {

template <class Sum, class Weight, class Value>
Sum svdf_dot(const void* weights, size_t row, const Value* values, size_t size, int32_t zero_point = 0) {
  const Weight* weight = static_cast<const Weight*>(weights) + row * size;
  Sum sum = 0;
  for (size_t i = 0; i < size; ++i)
    sum += static_cast<Sum>(weight[i]) * (static_cast<Sum>(values[i]) - static_cast<Sum>(zero_point));
  return sum;
}

// Advances one sequence. `newest(filter)` gives the value that joins the state, `weigh(filter, row)` that filter's
// share of its unit's sum, and `finish(sum)` the result.
template <class State, class Sum, class Result>
void advance_svdf(const Svdf& svdf, size_t sequence, const auto& newest, const auto& weigh, const auto& finish) {
  State* row = static_cast<State*>(svdf.state) + sequence * svdf.units * svdf.rank * svdf.memory;
  for (size_t unit = 0; unit < svdf.units; ++unit) {
    Sum sum = 0;
    for (size_t filter = unit * svdf.rank; filter < (unit + 1) * svdf.rank; ++filter, row += svdf.memory) {
      *std::shift_left(row, row + svdf.memory, 1) = newest(filter);
      sum += weigh(filter, row);
    }
    if (svdf.bias != nullptr) sum += static_cast<const Sum*>(svdf.bias)[unit];
    static_cast<Result*>(svdf.output)[sequence * svdf.units + unit] = finish(sum);
  }
}

template <class Weight>
void advance_float_svdf(const Svdf& svdf, size_t sequence, const float* input, float feature_scale, float time_scale) {
  advance_svdf<float, float, float>(
      svdf, sequence,
      [&](size_t filter) {
        return feature_scale * svdf_dot<float, Weight>(svdf.feature_weights, filter, input, svdf.features);
      },
      [&](size_t filter, const float* row) {
        return time_scale * svdf_dot<float, Weight>(svdf.time_weights, filter, row, svdf.memory);
      },
      [](float sum) { return sum; });
}

}  // namespace

void run_float_svdf(const Svdf& svdf) {
  for (size_t sequence = 0; sequence < svdf.batch; ++sequence)
    advance_float_svdf<float>(svdf, sequence, static_cast<const float*>(svdf.input) + sequence * svdf.features, 1, 1);
}

void run_hybrid_svdf(const Svdf& svdf, const HybridSvdfScales& scales, float* scratch) {
  for (size_t sequence = 0; sequence < svdf.batch; ++sequence) {
    const float* input = static_cast<const float*>(svdf.input) + sequence * svdf.features;
    float scale = scales.feature_weights;
    if (scales.rounds_input) {
      const DynamicQuantization q = DynamicQuantization::of({input, svdf.features}, scales.is_asymmetric);
      q.quantize({input, svdf.features},
                 [&](size_t i, int8_t byte) { scratch[i] = static_cast<float>(byte - q.zero_point); });
      input = scratch;
      scale *= q.scale;
    }
    advance_float_svdf<int8_t>(svdf, sequence, input, scale, scales.time_weights);
  }
}

template <class State>
void run_integer_svdf(const Svdf& svdf, const IntegerSvdfScales& scales) {
  using Limits = std::numeric_limits<State>;
  for (size_t sequence = 0; sequence < svdf.batch; ++sequence) {
    const int8_t* input = static_cast<const int8_t*>(svdf.input) + sequence * svdf.features;
    advance_svdf<State, uint32_t, int8_t>(
        svdf, sequence,
        [&](size_t filter) {
          const auto sum =
              svdf_dot<uint32_t, int8_t>(svdf.feature_weights, filter, input, svdf.features, scales.input_zero_point);
          const int32_t value = rescale(static_cast<int32_t>(sum), scales.to_state, scales.rounding);
          // TFLite Micro, which alone has an int8 state, adds its zero point after the clamp, and lets that wrap.
          return static_cast<State>(std::clamp<int32_t>(value, Limits::min(), Limits::max()) + scales.state_zero_point);
        },
        [&](size_t filter, const State* row) {
          return svdf_dot<uint32_t, State>(svdf.time_weights, filter, row, svdf.memory, scales.state_zero_point);
        },
        [&](uint32_t sum) {
          const int64_t value = rescale(static_cast<int32_t>(sum), scales.to_output, scales.rounding);
          return static_cast<int8_t>(std::clamp<int64_t>(value + scales.output_zero_point, INT8_MIN, INT8_MAX));
        });
  }
}

template void run_integer_svdf<int8_t>(const Svdf&, const IntegerSvdfScales&);
template void run_integer_svdf<int16_t>(const Svdf&, const IntegerSvdfScales&);

}  // namespace opfit::kernels

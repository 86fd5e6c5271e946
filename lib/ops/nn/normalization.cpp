#include <algorithm>
#include <cmath>

#include "kernels/quantization/fixed_point_math.hpp"
#include "ops/unary/elementwise.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

void normalize_float_row(const float* in, size_t depth, float* out) {
  float squares = 0;
  for (size_t i = 0; i < depth; ++i) squares += in[i] * in[i];
  const float length = std::max(std::sqrt(squares), 1e-6F);
  for (size_t i = 0; i < depth; ++i) out[i] = in[i] / length;
}

template <class T>
Step quantized_l2_normalization(const Call& call) {
  static constexpr int32_t middle = std::is_signed_v<T> ? 0 : 128;
  require_per_tensor(call.in().type, "the input");
  require_output_quantization(call, 0x1p-7F, middle);
  return step_by_rows<T, T>(call, [zero = zero_of(call.in())](const T* in, size_t depth, T* out) {
    int64_t squares = 0;
    for (size_t i = 0; i < depth; ++i) squares += int64_t{in[i] - zero} * (in[i] - zero);
    // The factor of 128 goes into the multiplier for int8 and into the value for uint8, which round differently.
    constexpr int value_shift = std::is_signed_v<T> ? 0 : 7;
    kernels::Multiplier inverse_length = kernels::inverse_square_root(squares);
    inverse_length.shift += 7 - value_shift;
    for (size_t i = 0; i < depth; ++i)
      out[i] = static_cast<T>(middle +
                              std::clamp(kernels::rescale((in[i] - zero) << value_shift, inverse_length), -128, 127));
  });
}

Step prepare_l2_normalization(const Call& call, Planner& /*planner*/) {
  require(call.options().activation() == Activation::NONE, "a fused activation is not supported");
  if (call.in().dtype() == FLOAT32) return step_by_rows<float, float>(call, normalize_float_row);
  return dispatch<int8_t, uint8_t>(call.in().dtype(), [&]<class T>(T) { return quantized_l2_normalization<T>(call); });
}

Shapes infer_local_response(const Call& call) {
  require_rank(call.in(), 4, "the input");
  const int64_t radius = call.options()[opt::radius];
  require(radius >= 0, "the radius is ", radius);
  return infer_same_type(call);
}

// The window stops short of channel + radius, as in TFLite's reference kernel. Its optimised kernel includes that one.
Step prepare_local_response(const Call& call, Planner& planner) {
  const Options& options = call.options();
  const Dim window = std::min(2 * options[opt::radius], call.in().shape().back());
  planner.add_work(static_cast<double>(call.in().size()) * static_cast<double>(window));
  return step_by_rows<float, float>(
      call, [radius = static_cast<size_t>(options[opt::radius]), bias = options[opt::bias], alpha = options[opt::alpha],
             beta = options[opt::beta]](const float* in, size_t depth, float* out) {
        for (size_t channel = 0; channel < depth; ++channel) {
          const size_t end = std::min(depth, channel + radius);
          float squares = 0;
          for (size_t i = channel - std::min(channel, radius); i < end; ++i) squares += in[i] * in[i];
          out[channel] = in[channel] * std::pow(bias + alpha * squares, -beta);
        }
      });
}

}  // namespace

Definition l2_normalization() {
  return {.op = Op::L2_NORMALIZATION,
          .options_table = "L2NormOptions",
          .types = {FLOAT32, INT8, UINT8},
          .infer = infer_rows_of_same_type,
          .axes = {mixed_rows},
          .quantization = {.role = Role::rescales, .fixed_result = from_minus_1_to_1},
          .prepare = prepare_l2_normalization,
          .type_versions = {{INT8, 2}}};
}

Definition local_response_normalization() {
  return {.op = Op::LOCAL_RESPONSE_NORMALIZATION,
          .options_table = "LocalResponseNormalizationOptions",
          .types = {FLOAT32},
          .infer = infer_local_response,
          .axes = {mixed_rows},
          .prepare = prepare_local_response};
}

}  // namespace opfit::ops

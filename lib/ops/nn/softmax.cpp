#include "kernels/elementwise/softmax.hpp"

#include <cmath>

#include "ops/unary/elementwise.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Step float_softmax(const Call& call, Planner& planner, float beta) {
  const size_t depth = call.in().shape().back();
  const auto* vector = depth > 0 ? choose_vector_kernel(planner, "softmax") : nullptr;
  if (!vector)
    return step_by_rows<float, float>(
        call, [beta](const float* in, size_t length, float* out) { kernels::softmax(in, length, beta, out); });
  return step_in_parts(planner, call.in().size() / depth, 4 * depth, [=, &call](size_t first, size_t rows) {
    vector->softmax(call.in().data<float>() + first * depth, rows, depth, beta,
                    call.out().data<float>() + first * depth);
  });
}

Step prepare_softmax(const Call& call, Planner& planner) {
  const float beta = call.options()[opt::beta];
  if (call.in().dtype() == FLOAT32) return float_softmax(call, planner, beta);

  require_per_tensor(call.in().type, "the input");
  require(beta > 0 && std::isfinite(beta), "beta is ", beta, ", expected a positive number");
  if (call.in().dtype() == INT16) {
    require_output_quantization(call, 0x1p-15F, 0);
    return step_by_rows<int16_t, int16_t>(
        call, [kernel = kernels::Int16Softmax(double{beta} * call.in().quant().scale())](
                  const int16_t* in, size_t depth, int16_t* out) { kernel.run(in, depth, out); });
  }
  if (call.out().dtype() == INT8) require_output_quantization(call, 0x1p-8F, INT8_MIN);
  const kernels::QuantizedSoftmax kernel(double{beta} * call.in().quant().scale());
  const size_t depth = call.in().shape().back();
  const auto step = [&]<class Element, class Out>(Element, Out) {
    return step_in_parts(
        planner, call.in().size() / depth, 32 * depth, [kernel, depth, &call](size_t first, size_t rows) {
          kernel.run(call.in().data<Element>() + first * depth, depth, call.out().data<Out>() + first * depth, rows);
        });
  };
  return dispatch<int8_t, uint8_t>(call.in().dtype(), [&]<class T>(T) {
    return call.out().dtype() == INT16 ? step(T{}, int16_t{}) : step(T{}, T{});
  });
}

Step prepare_log_softmax(const Call& call, Planner& /*planner*/) {
  if (call.in().dtype() == FLOAT32) return step_by_rows<float, float>(call, kernels::log_softmax);
  require_per_tensor(call.in().type, "the input");
  require_output_quantization(call, 0x1p-4F, range_of(call.out().dtype()).max);
  const auto row = [kernel = kernels::QuantizedSoftmax(call.in().quant().scale())](
                       const auto* in, size_t depth, auto* out) { kernel.run_log(in, depth, out); };
  return dispatch<int8_t, uint8_t>(call.in().dtype(), [&]<class T>(T) { return step_by_rows<T, T>(call, row); });
}

}  // namespace

Definition softmax() {
  return {.op = Op::SOFTMAX,
          .options_table = "SoftmaxOptions",
          .types = {{FLOAT32, {}, FLOAT32},
                    {INT8, {}, INT8},
                    {INT8, {}, INT16},
                    {UINT8, {}, UINT8},
                    {UINT8, {}, INT16},
                    {INT16, {}, INT16}},
          .infer = infer_rows,
          .axes = {mixed_rows},
          .quantization = {.role = Role::rescales, .fixed_result = from_0_to_1},
          .prepare = prepare_softmax,
          .type_versions = {{INT8, 2}, {INT16, 3}, {FLOAT16, 4}}};
}

Definition log_softmax() {
  return {.op = Op::LOG_SOFTMAX,
          .options_table = "LogSoftmaxOptions",
          .types = {FLOAT32, INT8, UINT8},
          .infer = infer_rows_of_same_type,
          .axes = {mixed_rows},
          .quantization = {.role = Role::rescales, .fixed_result = FixedScale{0x1p-4F, INT8_MAX}},
          .prepare = prepare_log_softmax,
          .type_versions = {{INT8, 2}}};
}

}  // namespace opfit::ops

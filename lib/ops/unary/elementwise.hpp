// Helpers for unary operators, whose output has the shape of the input.
#pragma once

#include "kernels/elementwise/vector_kernels.hpp"
#include "ops/activation.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {

// `infer` for operators that work along the last axis, and so need one.
Shapes infer_rows(const Call& call);
Shapes infer_rows_of_same_type(const Call& call);

// Requires one scale on the input and on the output, and for int16 a zero point of 0.
void require_quantized_function(const Call& call);
// For kernels whose output has a fixed scale and zero point.
void require_output_quantization(const Call& call, float scale, int64_t zero_point);

// For an operand whose quantisation has been checked.
inline int32_t zero_of(const Operand& operand) { return static_cast<int32_t>(operand.quant().zero_point()); }

// The nearest integer, halves away from zero, held to a range that is far wider than int16's. NaN gives the lowest.
inline int32_t nearest_integer(float x) {
  const float held = x > -0x1p20F ? (x < 0x1p20F ? x : 0x1p20F) : -0x1p20F;
  const auto whole = static_cast<int32_t>(held);
  return whole + static_cast<int32_t>(2 * (held - static_cast<float>(whole)));
}

template <class Element, class Out = Element, class Function>
Step step_by_elements(const Call& call, Function function) {
  return [&input = call.in(), &output = call.out(), function, size = call.in().size()] {
    const Element* in = input.data<Element>();
    Out* out = output.data<Out>();
    for (size_t i = 0, end = size; i < end; ++i) out[i] = static_cast<Out>(function(in[i]));
  };
}

// Null for the scalar instruction set. Otherwise also records `name` as the kernel in the profile.
const kernels::ElementwiseKernels* choose_vector_kernel(Planner& planner, std::string_view name);

// Shares `count` items, of `cost` elements each, among the threads as calls of part(first, count).
Step step_in_parts(Planner& planner, size_t count, size_t cost, Part part);
// The same for the elements of the output. The runtime may fuse it into the step before, and run it in place.
Step elementwise_step(const Call& call, Planner& planner, const Part& part);

// For float32: the vector kernel, or without one `plain`, which computes the same.
Step vector_step_or(const Call& call, Planner& planner, const kernels::UnaryFunction& function, Step plain);

// Calls row(in, depth, out) along the last axis.
template <class Element, class Out, class Row>
Step step_by_rows(const Call& call, Row row) {
  return [&in = call.in(), &out = call.out(), row, size = call.in().size(), depth = call.in().shape().back()] {
    for (size_t first = 0; first < size; first += depth)
      row(in.data<Element>() + first, depth, out.data<Out>() + first);
  };
}

// Element both of these, `function` takes and returns quantised values minus their zero point, and its results
// saturate. For an 8-bit input and an 8- or 16-bit output.
Step step_by_table(const Call& call, Planner& planner, const std::function<int32_t(int32_t)>& function);

// For 8 or 16 bits on both sides, after require_quantized_function.
template <class Function>
Step step_by_integers(const Call& call, Planner& planner, Function function) {
  if (call.in().dtype() != DType::INT16) return step_by_table(call, planner, function);
  return step_by_elements<int16_t>(call, [function](int32_t x) {
    return Bounds<int32_t>{INT16_MIN, INT16_MAX}.clamp(function(x));
  });
}

// A real function of quantised values: a lookup table for 8 bits, and an interpolated one for 16.
Step step_by_samples(const Call& call, Planner& planner, const std::function<float(float)>& function);

// For float32 or quantised values.
template <float (*function)(float)>
Step prepare_real_function(const Call& call, Planner& planner) {
  if (call.in().dtype() != DType::FLOAT32) return step_by_samples(call, planner, function);
  return step_by_elements<float>(call, [](float x) { return function(x); });
}

// The same for a function that has a vector kernel.
template <float (*function)(float), kernels::Unary kind>
Step prepare_vector_function(const Call& call, Planner& planner) {
  Step plain = prepare_real_function<function>(call, planner);
  return call.in().dtype() == DType::FLOAT32 ? vector_step_or(call, planner, {kind}, std::move(plain)) : plain;
}

}  // namespace opfit::ops

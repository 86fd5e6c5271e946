// What the operators that combine two tensors element by element have in common.
#pragma once

#include "kernels/quantization/quantized_arithmetic.hpp"
#include "ops/broadcast.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {

// For two inputs and an output that have one element type.
Shapes infer_elementwise(const Call& call);

// Several operators need a higher operator version in this case.
bool broadcasts_past_4d(const Node& node);

template <class Element, class Out = Element, class Second = Element, class Combine>
Step broadcasting_step(const Call& call, Combine combine) {
  return [&call, combine, rows = BroadcastRows(call.in(In::lhs).shape(), call.in(In::rhs).shape())] {
    rows.apply(call.in(In::lhs).data<Element>(), call.in(In::rhs).data<Second>(), call.out().data<Out>(), combine);
  };
}

// Integers of every width go through one function on 64 bits, whose result is truncated to the type.
using IntegerFunction = int64_t (*)(int64_t, int64_t);
// Applies the call's fused activation too, if it has one.
Step integer_step(const Call& call, IntegerFunction function);

// Integers wrap around, as they do in TFLite on every CPU.
template <class Combine, class T>
constexpr T wrapping(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(Combine{}(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  else
    return Combine{}(a, b);
}

// Whether arithmetic on this type is quantised: always for 8 bits, and for 16 bits if it has a scale.
bool is_scaled(const Type& type);

struct Scaling {
  float scale;
  int32_t zero_point;
};
// Requires one scale, and for 16 bits a zero point of 0.
Scaling scaling_of(const Operand& operand, std::string_view role);

// Multiplies by `factor`, and clamps to the output's type and the call's fused activation.
kernels::ScaledOutput scaled_output(const Call& call, double factor);

}  // namespace opfit::ops

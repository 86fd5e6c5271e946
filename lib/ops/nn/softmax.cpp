#include "kernels/softmax.hpp"

#include <cmath>

#include "ops/activation.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_softmax(const Call& call) {
  require(call.in().rank() >= 1, "the input is a scalar");
  return {call.in().shape()};
}

template <class In, class Out, class Row>
Step step_by_rows(const Call& call, Row row) {
  return [&in = call.in(), &out = call.out(), row, size = call.in().size(), depth = call.in().shape().back()] {
    for (size_t first = 0; first < size; first += depth) row(in.data<In>() + first, depth, out.data<Out>() + first);
  };
}

Step prepare_softmax(const Call& call, Planner& /*planner*/) {
  const float beta = call.options().real("beta");
  if (call.in().dtype() == FLOAT32)
    return step_by_rows<float, float>(
        call, [beta](const float* in, size_t depth, float* out) { kernels::softmax(in, depth, beta, out); });

  require_per_tensor(call.in().type, "the input");
  require(beta > 0 && std::isfinite(beta), "beta is ", beta, ", expected a positive number");
  const auto row = [kernel = kernels::QuantizedSoftmax(double{beta} * call.in().quant().scale())](
                       const auto* in, size_t depth, auto* out) { kernel.run(in, depth, out); };
  return dispatch<int8_t, uint8_t>(call.in().dtype(), [&]<class T>(T) {
    return call.out().dtype() == INT16 ? step_by_rows<T, int16_t>(call, row) : step_by_rows<T, T>(call, row);
  });
}

}  // namespace

Definition softmax() {
  return {
      .op = Op::SOFTMAX,
      .options_table = "SoftmaxOptions",
      .types = {{FLOAT32, {}, FLOAT32}, {INT8, {}, INT8}, {INT8, {}, INT16}, {UINT8, {}, UINT8}, {UINT8, {}, INT16}},
      .infer = infer_softmax,
      .prepare = prepare_softmax,
      .type_versions = {{INT8, 2}, {INT16, 3}}};
}

}  // namespace opfit::ops

#include <algorithm>

#include "ops/activation.hpp"
#include "ops/broadcast.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_arithmetic(const Call& call) {
  require_dtype(call.in(1), call.in(0).dtype(), "the second input");
  require_dtype(call.out(), call.in(0).dtype(), "the output");
  return {broadcast(call.in(0).shape(), call.in(1).shape())};
}

template <class T, class Combine>
Step broadcasting_step(const Call& call, Combine combine) {
  return [&call, combine, rows = BroadcastRows(call.in(0).shape(), call.in(1).shape())] {
    rows.apply(call.in(0).data<T>(), call.in(1).data<T>(), call.out().data<T>(), combine);
  };
}

// Integers wrap around, as they do in TFLite on every CPU.
template <class Combine>
Step plain_arithmetic(const Call& call, Combine combine) {
  const Activation activation = call.options().activation();
  if (call.out().dtype() == FLOAT32)
    return broadcasting_step<float>(
        call, [=, bounds = float_bounds(activation)](float a, float b) { return bounds.clamp(combine(a, b)); });
  return dispatch<int32_t, int64_t>(call.out().dtype(), [&]<class T>(T) {
    return broadcasting_step<T>(call,
                                [=, bounds = integer_bounds(activation, call.out().type)](uint64_t a, uint64_t b) {
                                  return static_cast<T>(bounds.clamp(static_cast<T>(combine(a, b))));
                                });
  });
}

// Both inputs are brought to a common scale, with 20 bits to spare, and the sum to the output's.
template <class T>
Step quantized_add(const Call& call) {
  using kernels::Multiplier;
  constexpr int headroom = 20;
  require_per_tensor(call.in(0).type, "the first input");
  require_per_tensor(call.in(1).type, "the second input");
  require_per_tensor(call.out().type, "the output");
  const double common = 2 * std::max(call.in(0).quant().scale(), call.in(1).quant().scale());
  const auto to_common = [&](const Quantization& quant) {
    return [multiplier = Multiplier::of(quant.scale() / common), zero = static_cast<int32_t>(quant.zero_point())](
               int32_t value) { return kernels::rescale((value - zero) * (1 << headroom), multiplier); };
  };
  const Quantization& out = call.out().quant();
  return broadcasting_step<T>(
      call, [first = to_common(call.in(0).quant()), second = to_common(call.in(1).quant()),
             to_output = Multiplier::of(common / ((1 << headroom) * out.scale())), zero = out.zero_point(),
             bounds = integer_bounds(call.options().activation(), call.out().type)](T a, T b) {
        return static_cast<T>(bounds.clamp(kernels::rescale(first(a) + second(b), to_output) + zero));
      });
}

Step prepare_add(const Call& call, Planner& /*planner*/) {
  if (call.out().dtype() == INT8) return quantized_add<int8_t>(call);
  if (call.out().dtype() == UINT8) return quantized_add<uint8_t>(call);
  return plain_arithmetic(call, std::plus{});
}

}  // namespace

Definition add() {
  return {.op = Op::ADD,
          .options_table = "AddOptions",
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT32, INT64},
          .infer = infer_arithmetic,
          .prepare = prepare_add,
          .type_versions = {{INT8, 2}, {INT16, 3}, {INT64, 4}, {FLOAT16, 6}}};
}

Definition mul() {
  return {.op = Op::MUL,
          .options_table = "MulOptions",
          .inputs = 2,
          .types = {FLOAT32, INT32, INT64},
          .infer = infer_arithmetic,
          .prepare = [](const Call& call, Planner&) { return plain_arithmetic(call, std::multiplies{}); },
          .type_versions = {{INT8, 2}, {INT16, 4}, {INT64, 5}, {FLOAT16, 8}}};
}

}  // namespace opfit::ops

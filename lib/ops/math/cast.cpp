#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

template <class From, class To>
void cast_elements(const Operand& in, const Operand& out, size_t count) {
  std::transform(in.data<From>(), in.data<From>() + count, out.data<To>(), [](From value) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      using Limits = std::numeric_limits<To>;
      if (std::isnan(value)) return To{0};
      if (value >= static_cast<From>(Limits::max())) return Limits::max();
      if (value <= static_cast<From>(Limits::min())) return Limits::min();
    }
    return static_cast<To>(value);
  });
}

// A loop for the pair if both are among `Common`, and otherwise null.
template <class... Common>
auto typed_cast(DType from, DType to) -> void (*)(const Operand&, const Operand&, size_t) {
  if (((from != dtype_of<Common>()) && ...) || ((to != dtype_of<Common>()) && ...)) return nullptr;
  return dispatch<Common...>(from, [&]<class From>(From) {
    return dispatch<Common...>(to, []<class To>(To) { return &cast_elements<From, To>; });
  });
}

// Quantisation is ignored. Integers wrap; floats are truncated towards zero, and saturate where C++ is undefined.
Step prepare_cast(const Call& call, Planner& /*planner*/) {
  const Operand& in = call.in();
  const Operand& out = call.out();
  require(is_float(out.dtype()) || is_integer(out.dtype()) || out.dtype() == BOOL, "casting to ", out.dtype(),
          " is not supported");
  if (const auto loop = typed_cast<float, int32_t, int64_t, uint8_t, bool>(in.dtype(), out.dtype()))
    return [&in, &out, loop, count = in.size()] { loop(in, out, count); };
  if (!is_float(in.dtype()))
    return [&in, &out, count = in.size()] {
      for (size_t i = 0; i < count; ++i)
        store_integer(out.dtype(), out.bytes, i, load_integer(in.dtype(), in.bytes, i));
    };
  return [&in, &out, count = in.size(), cuts = is_integer(out.dtype())] {
    for (size_t i = 0; i < count; ++i) {
      const double value = load_real(in.dtype(), in.bytes, i);
      store_real(out.dtype(), out.bytes, i, cuts ? std::trunc(value) : value);
    }
  };
}

int cast_version(const Node& node) {
  static const std::map<DType, int> versions{{UINT32, 2},  {INT8, 3},    {UINT16, 4},
                                             {FLOAT16, 5}, {FLOAT64, 5}, {BFLOAT16, 7}};
  const auto version_of = [](const Tensor* side) {
    return versions.contains(side->dtype()) ? versions.at(side->dtype()) : 1;
  };
  return std::max(version_of(node.input()), version_of(node.output()));
}

}  // namespace

Definition cast() {
  return {.op = Op::CAST,
          .traits = elementwise,
          .options_table = "CastOptions",
          .types = {FLOAT32, FLOAT16, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, BOOL},
          .infer = infer_same_shape,
          .prepare = prepare_cast,
          .feature_version = cast_version};
}

}  // namespace opfit::ops

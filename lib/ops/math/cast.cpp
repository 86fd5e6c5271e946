#include <algorithm>
#include <cmath>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// Quantisation plays no part. Integers wrap; floats are cut towards zero, and saturate where C++ leaves it open.
Step prepare_cast(const Call& call, Planner& /*planner*/) {
  const Operand& in = call.in();
  const Operand& out = call.out();
  require(is_float(out.dtype()) || is_integer(out.dtype()) || out.dtype() == BOOL, "casting to ", out.dtype(),
          " is not supported");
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
  static const std::map<DType, int> versions{{UINT32, 2}, {INT8, 3}, {UINT16, 4}, {FLOAT16, 5}, {FLOAT64, 5}};
  const auto version_of = [](const Tensor* side) {
    return versions.contains(side->dtype()) ? versions.at(side->dtype()) : 1;
  };
  return std::max(version_of(node.input()), version_of(node.output()));
}

}  // namespace

Definition cast() {
  return {.op = Op::CAST,
          .options_table = "CastOptions",
          .types = {FLOAT32, FLOAT16, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, BOOL},
          .infer = [](const Call& call) { return Shapes{call.in().shape()}; },
          .prepare = prepare_cast,
          .feature_version = cast_version};
}

}  // namespace opfit::ops

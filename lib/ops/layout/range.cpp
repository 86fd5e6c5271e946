#include <cmath>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

template <class T>
T range_bound(const Operand& operand) {
  T value;
  std::memcpy(&value, operand.bytes, sizeof(T));
  return value;
}

template <class T>
Dim range_length(const Call& call) {
  const T start = range_bound<T>(call.in(In::begin));
  const T limit = range_bound<T>(call.in(In::end));
  const T delta = range_bound<T>(call.in(In::step));
  require((delta > 0 && start <= limit) || (delta < 0 && start >= limit), "delta ", delta, " cannot step from ", start,
          " to ", limit);
  double length = 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = [](uint64_t from, uint64_t to, bool upward) { return upward ? to - from : from - to; };
    const uint64_t span = distance(start, limit, delta > 0);
    const uint64_t step = distance(0, delta, delta > 0);
    const uint64_t steps = span / step + (span % step != 0 ? 1 : 0);
    length = static_cast<double>(steps);
  } else {
    length = std::ceil(std::fabs((limit - start) / delta));
  }
  require(length <= INT32_MAX, "a range of ", length, " elements is too long");
  return static_cast<Dim>(length);
}

Shapes infer_range(const Call& call) {
  for (size_t i = 0; i < 3; ++i) {
    require_dtype(call.in(i), call.out().dtype(), "an input");
    require(call.in(i).size() == 1, "input ", i, " has shape ", call.in(i).shape(), ", expected a scalar");
  }
  return {{dispatch<float, int32_t, int64_t>(call.out().dtype(), [&]<class T>(T) { return range_length<T>(call); })}};
}

// Floats accumulate their rounding errors, as in TFLite.
Step prepare_range(const Call& call, Planner& /*planner*/) {
  return dispatch<float, int32_t, int64_t>(call.out().dtype(), [&]<class T>(T) -> Step {
    return [&out = call.out(), start = range_bound<T>(call.in(In::begin)), delta = range_bound<T>(call.in(In::step))] {
      T* values = out.data<T>();
      values[0] = start;
      for (size_t i = 1, count = out.size(); i < count; ++i) values[i] = values[i - 1] + delta;
    };
  });
}

}  // namespace

Definition range() {
  return {.op = Op::RANGE,
          .options_table = "RangeOptions",
          .inputs = 3,
          .types = {FLOAT32, INT32, INT64},
          .shape_operands = {In::begin, In::end, In::step},
          .infer = infer_range,
          .axes = {fixed_axes},
          .prepare = prepare_range,
          .type_versions = {{INT64, 2}}};
}

}  // namespace opfit::ops

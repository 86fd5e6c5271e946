#include <algorithm>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

template <class T>
void list_nonzero_places(const Operand& condition, Operand& out, Planner& planner) {
  const std::span values(condition.data<const T>(), condition.size());
  const Shape& shape = condition.shape();
  planner.resize(out, {std::ssize(values) - std::ranges::count(values, T{}), shape.rank()});
  auto* place = out.data<int64_t>();
  for (Dim i = 0; i < std::ssize(values); ++i) {
    if (values[i] == T{}) continue;
    Dim rest = i;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      place[axis] = rest % shape[axis];
      rest /= shape[axis];
    }
    place += shape.rank();
  }
}

Step prepare_where(const Call& call, Planner& planner) {
  require_dtype(call.out(), INT64, "the output");
  const auto list = dispatch<bool, float, int8_t, uint8_t, int32_t, int64_t>(
      call.in().dtype(), []<class T>(T) { return &list_nonzero_places<T>; });
  return [list, &call, &planner] { list(call.in(), call.out(), planner); };
}

}  // namespace

Definition where() {
  return {.op = Op::WHERE,
          .options_table = "WhereOptions",
          .types = {BOOL, FLOAT32, INT8, UINT8, INT32, INT64},
          .prepare = prepare_where,
          .feature_version = [](const Node& node) { return node.input()->dtype() == BOOL ? 1 : 2; }};
}

}  // namespace opfit::ops

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

int searched_axis(const Call& call) { return call.in(0).shape().axis(call.in(1).integer()); }

Shapes infer_arg_extreme(const Call& call) {
  const DType result = call.out().dtype();
  require(result == INT32 || result == INT64, "the output is ", result, ", expected int32 or int64");
  const int axis = searched_axis(call);
  const Shape shape = call.in(0).shape().without(axis);
  require(call.in(0).shape()[axis] > 0 || shape.elements() == 0, "axis ", axis, " is empty");
  return {shape};
}

// Only a strictly better value takes over, so the first of equals wins.
template <class Better>
Step prepare_arg_extreme(const Call& call, Planner& /*planner*/) {
  const Shape& shape = call.in(0).shape();
  const int axis = searched_axis(call);
  const Dim outer = shape.elements(0, axis);
  const Dim length = shape[axis];
  const Dim inner = shape.elements(axis + 1, shape.rank());
  const DType stored = call.in(0).dtype() == BOOL ? UINT8 : call.in(0).dtype();
  return dispatch<float, int8_t, uint8_t, int32_t>(stored, [&]<class T>(T) {
    return dispatch<int32_t, int64_t>(call.out().dtype(), [&]<class Index>(Index) -> Step {
      return [=, &call] {
        auto* out = call.out().data<Index>();
        for (Dim o = 0; o < outer; ++o)
          for (Dim i = 0; i < inner; ++i) {
            const T* line = call.in(0).data<T>() + o * length * inner + i;
            Dim best = 0;
            for (Dim k = 1; k < length; ++k)
              if (Better{}(line[k * inner], line[best * inner])) best = k;
            *out++ = static_cast<Index>(best);
          }
      };
    });
  });
}

template <class Better>
Definition arg_extreme(Op op, std::string_view options_table) {
  return {.op = op,
          .options_table = options_table,
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT32, BOOL},
          .shape_operands = {1},
          .infer = infer_arg_extreme,
          .prepare = prepare_arg_extreme<Better>,
          .type_versions = {{INT8, 2}, {BOOL, 3}}};
}

}  // namespace

Definition arg_max() { return arg_extreme<std::greater<>>(Op::ARG_MAX, "ArgMaxOptions"); }
Definition arg_min() { return arg_extreme<std::less<>>(Op::ARG_MIN, "ArgMinOptions"); }

}  // namespace opfit::ops

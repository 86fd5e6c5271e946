#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

Shapes infer_shape(const Call& call) {
  const DType result = call.out().dtype();
  require(result == DType::INT32 || result == DType::INT64, "the output is ", result, ", expected int32 or int64");
  return {{call.in().rank()}};
}

Step prepare_shape(const Call& call, Planner& /*planner*/) {
  return [&in = call.in(), &out = call.out()] {
    for (int axis = 0; axis < in.rank(); ++axis) store_integer(out.dtype(), out.bytes, axis, in.shape()[axis]);
  };
}

Shapes infer_rank(const Call& call) {
  require_dtype(call.out(), DType::INT32, "the output");
  return {Shape{}};
}

Step prepare_rank(const Call& call, Planner& /*planner*/) {
  return [&in = call.in(), &out = call.out()] { *out.data<int32_t>() = in.rank(); };
}

Shapes infer_broadcast_args(const Call& call) {
  for (size_t i = 0; i < 2; ++i) {
    require_dtype(call.in(i), call.out().dtype(), "an input");
    require_rank(call.in(i), 1, "an input");
  }
  return {{std::max(call.in(In::lhs).shape()[0], call.in(In::rhs).shape()[0])}};
}

Step prepare_broadcast_args(const Call& call, Planner& /*planner*/) {
  return [&call, &out = call.out()] {
    for (size_t from_end = 1; from_end <= out.size(); ++from_end) {
      const auto size_in = [&](const Operand& sizes) {
        return from_end <= sizes.size() ? load_integer(sizes.dtype(), sizes.bytes, sizes.size() - from_end) : 1;
      };
      const Dim a = size_in(call.in(In::lhs));
      const Dim b = size_in(call.in(In::rhs));
      require(a == b || a == 1 || b == 1, "sizes ", a, " and ", b, " do not broadcast");
      store_integer(out.dtype(), out.bytes, out.size() - from_end, a == 1 ? b : a);
    }
  };
}

}  // namespace

Definition shape() {
  return {.op = Op::SHAPE,
          .options_table = "ShapeOptions",
          .kind = OperatorKind::shape_only,
          .types = movable_types(),
          .infer = infer_shape,
          .axes = {fixed_axes},
          .quantization = {Role::reads},
          .prepare = prepare_shape};
}

Definition rank() {
  return {.op = Op::RANK,
          .options_table = "RankOptions",
          .kind = OperatorKind::shape_only,
          .types = movable_types(),
          .infer = infer_rank,
          .axes = {fixed_axes},
          .quantization = {Role::reads},
          .prepare = prepare_rank};
}

Definition broadcast_args() {
  return {.op = Op::BROADCAST_ARGS,
          .inputs = 2,
          .types = {DType::INT32, DType::INT64},
          .infer = infer_broadcast_args,
          .prepare = prepare_broadcast_args};
}

}  // namespace opfit::ops

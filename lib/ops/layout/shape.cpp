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

}  // namespace

Definition shape() {
  return {.op = Op::SHAPE,
          .options_table = "ShapeOptions",
          .nature = Nature::shape_only,
          .types = movable_types(),
          .infer = infer_shape,
          .prepare = prepare_shape};
}

}  // namespace opfit::ops

#include <algorithm>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_scatter_nd(const Call& call) {
  require_dtype(call.in(In::indices), INT32, "the indices");
  require_dtype(call.out(), call.in(In::data).dtype(), "the output");
  const Shape& indices = call.in(In::indices).shape();
  const Shape shape(call.in(In::shape).integers());
  require(indices.rank() >= 1 && indices.back() <= shape.rank(), "indices ", indices, " cannot index shape ", shape);
  Shape updates = indices.without(indices.rank() - 1);
  updates.insert(updates.end(), shape.begin() + indices.back(), shape.end());
  require(call.in(In::data).shape() == updates, "the updates have shape ", call.in(In::data).shape(), ", expected ",
          updates);
  return {shape};
}

// Updates with the same index are summed. Other elements are a raw 0, whatever the zero point.
Step prepare_scatter_nd(const Call& call, Planner& /*planner*/) {
  const Shape& shape = call.out().shape();
  const Shape& indices = call.in(In::indices).shape();
  const int depth = static_cast<int>(indices.back());
  const Dim count = indices.elements(0, indices.rank() - 1);
  const Dim slice = shape.elements(depth, shape.rank());
  // Unsigned sums wrap, and have the same bits as signed ones.
  const DType dtype = call.out().dtype();
  const DType summed = dtype == INT8 ? UINT8 : dtype == INT32 ? UINT32 : dtype == INT64 ? UINT64 : dtype;
  return dispatch<float, uint8_t, uint32_t, uint64_t>(summed, [&]<class T>(T) -> Step {
    return [=, &call] {
      T* out = call.out().data<T>();
      std::fill_n(out, shape.elements(), T{});
      const int32_t* index = call.in(In::indices).data<int32_t>();
      const T* update = call.in(In::data).data<T>();
      for (Dim i = 0; i < count; ++i) {
        Dim place = 0;
        for (int axis = 0; axis < depth; ++axis, ++index) {
          require_index(*index, shape[axis]);
          place = place * shape[axis] + *index;
        }
        for (T& element : std::span(out + place * slice, slice)) element += *update++;
      }
    };
  });
}

}  // namespace

Definition scatter_nd() {
  return {.op = Op::SCATTER_ND,
          .options_table = "ScatterNdOptions",
          .inputs = 3,
          .types = {FLOAT32, INT8, UINT8, INT32, INT64},
          .shape_operands = {In::shape},
          .infer = infer_scatter_nd,
          .axes = {fixed_axes},
          .prepare = prepare_scatter_nd};
}

}  // namespace opfit::ops

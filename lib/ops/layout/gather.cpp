#include <algorithm>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

struct GatherAxes {
  int axis;
  int batch;  // how many leading axes the data and the indices share
};

GatherAxes gather_axes(const Call& call) {
  const Shape& data = call.in(0).shape();
  const Shape& indices = call.in(1).shape();
  const int axis = data.axis(call.options().integer("axis"));
  const int64_t given = call.options().integer("batch_dims");
  const int64_t batch = given < 0 ? given + indices.rank() : given;
  require(batch >= 0 && batch <= std::min(axis, indices.rank()) &&
              std::equal(data.begin(), data.begin() + batch, indices.begin()),
          "batch_dims ", given, " does not suit data ", data, ", indices ", indices, " and axis ", axis);
  return {axis, static_cast<int>(batch)};
}

Shapes infer_gather(const Call& call) {
  require_dtype(call.out(), call.in(0).dtype(), "the output");
  const auto [axis, batch] = gather_axes(call);
  const Shape& indices = call.in(1).shape();
  Shape shape = call.in(0).shape().without(axis);
  shape.insert(shape.begin() + axis, indices.begin() + batch, indices.end());
  return {shape};
}

Step prepare_gather(const Call& call, Planner& /*planner*/) {
  const GatherAxes axes = gather_axes(call);
  const Shape& shape = call.in(0).shape();
  const Dim batches = shape.elements(0, axes.batch);
  const Dim outer = shape.elements(axes.batch, axes.axis);
  const Dim length = shape[axes.axis];
  const Dim picks = call.in(1).shape().elements(axes.batch, call.in(1).rank());
  const size_t slice = shape.elements(axes.axis + 1, shape.rank()) * element_size(call.in(0).dtype());
  return dispatch<int16_t, int32_t, int64_t>(call.in(1).dtype(), [&]<class Index>(Index) -> Step {
    return [=, &call] {
      std::byte* out = call.out().bytes;
      for (Dim line = 0; line < batches * outer; ++line) {
        const std::byte* from = call.in(0).bytes + line * length * slice;
        for (const Dim index : std::span(call.in(1).data<Index>() + line / outer * picks, picks)) {
          require(index >= 0 && index < length, "index ", index, " is outside an axis of length ", length);
          out = std::copy_n(from + index * slice, slice, out);
        }
      }
    };
  });
}

int gather_version(const Node& node) {
  if (node.input(1)->dtype() == INT16) return 6;
  return node.options.integer("batch_dims") != 0 ? 5 : 1;
}

}  // namespace

Definition gather() {
  return {.op = Op::GATHER,
          .options_table = "GatherOptions",
          .inputs = 2,
          .types = movable_types(),
          .infer = infer_gather,
          .prepare = prepare_gather,
          .type_versions = {{INT8, 2}, {BOOL, 3}, {INT16, 4}},
          .feature_version = gather_version};
}

}  // namespace opfit::ops

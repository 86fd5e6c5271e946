#include <algorithm>

#include "ops/broadcast.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

// The input's shape with 1 on each reduced axis.
Shape reduced_in_place(const Call& call) {
  Shape shape = call.in().shape();
  for (const int64_t axis : call.in(1).integers()) shape[shape.axis(axis)] = 1;
  return shape;
}

Shapes infer_reduction(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  if (call.options().flag("keep_dims")) return {reduced_in_place(call)};
  Shape shape = call.in().shape();
  for (const int64_t axis : call.in(1).integers()) shape[shape.axis(axis)] = dynamic_dim;
  std::erase(static_cast<std::vector<Dim>&>(shape), dynamic_dim);
  return {shape};
}

Step prepare_sum(const Call& call, Planner& /*planner*/) {
  return [&in = call.in(), &out = call.out(), rows = BroadcastRows(call.in().shape(), reduced_in_place(call))] {
    std::fill_n(out.data<float>(), out.size(), 0.0F);
    for (size_t row = 0; row < rows.count(); ++row) {
      const auto [from, to] = rows.start(row);
      for (size_t i = 0; i < rows.length(); ++i)
        out.data<float>()[to + i * rows.step_b()] += in.data<float>()[from + i];
    }
  };
}

}  // namespace

Definition sum() {
  return {.op = Op::SUM,
          .options_table = "ReducerOptions",
          .inputs = 2,
          .types = {DType::FLOAT32},
          .shape_operands = {1},
          .infer = infer_reduction,
          .prepare = prepare_sum,
          .type_versions = {{DType::INT8, 2}}};
}

}  // namespace opfit::ops

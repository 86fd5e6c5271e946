#include "ops/broadcast.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_comparison(const Call& call) {
  require_dtype(call.in(1), call.in(0).dtype(), "the second input");
  require_dtype(call.out(), BOOL, "the output");
  return {broadcast(call.in(0).shape(), call.in(1).shape())};
}

template <class Holds>
Step prepare_comparison(const Call& call, Planner& /*planner*/) {
  return dispatch<float, int32_t, int64_t>(call.in().dtype(), [&]<class T>(T) -> Step {
    return [&call, rows = BroadcastRows(call.in(0).shape(), call.in(1).shape())] {
      rows.apply(call.in(0).data<T>(), call.in(1).data<T>(), call.out().data<bool>(), Holds{});
    };
  });
}

}  // namespace

Definition equal() {
  return {.op = Op::EQUAL,
          .options_table = "EqualOptions",
          .inputs = 2,
          .types = {FLOAT32, INT32, INT64},
          .infer = infer_comparison,
          .prepare = prepare_comparison<std::equal_to<>>,
          .type_versions = {{INT8, 2}}};
}

}  // namespace opfit::ops

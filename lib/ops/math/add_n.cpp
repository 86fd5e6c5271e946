#include "ops/math/add_rows.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_add_n(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    require_dtype(call.in(i), call.in().dtype(), cat("input ", i));
    require(call.in(i).shape() == call.in().shape(), "input ", i, " has shape ", call.in(i).shape(), ", expected ",
            call.in().shape());
  }
  return {call.in().shape()};
}

Step prepare_add_n(const Call& call, Planner& /*planner*/) {
  return [&call, add_rows = row_adder(call.out().dtype()), bytes = call.out().type.byte_size()] {
    for (size_t i = 1; i < call.inputs.size(); ++i)
      add_rows(i == 1 ? call.in().bytes : call.out().bytes, call.in(i).bytes, bytes, call.out().bytes);
  };
}

}  // namespace

Definition add_n() {
  return {.op = Op::ADD_N,
          .traits = elementwise | monotonic,
          .options_table = "AddNOptions",
          .inputs = {2, many},
          .types = {FLOAT32, INT32},
          .infer = infer_add_n,
          .prepare = prepare_add_n};
}

}  // namespace opfit::ops

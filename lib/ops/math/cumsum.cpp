#include <algorithm>

#include "ops/math/add_rows.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

int summed_axis(const Call& call) { return call.in().shape().axis(call.in(In::axes).integer()); }

Shapes infer_cumsum(const Call& call) {
  summed_axis(call);
  return infer_same_type(call);
}

Step prepare_cumsum(const Call& call, Planner& /*planner*/) {
  const Operand& in = call.in();
  const int axis = summed_axis(call);
  return [&in, &out = call.out(), add_rows = row_adder(in.dtype()), outer = in.shape().elements(0, axis),
          length = in.shape()[axis], row = bytes_after_axis(in, axis), exclusive = call.options()[opt::exclusive],
          reverse = call.options()[opt::reverse]] {
    for (Dim o = 0; o < outer; ++o) {
      const auto at = [&](Dim k) { return (o * length + (reverse ? length - 1 - k : k)) * row; };
      if (exclusive)
        std::fill_n(out.bytes + at(0), row, std::byte{0});
      else
        std::copy_n(in.bytes + at(0), row, out.bytes + at(0));
      for (Dim k = 1; k < length; ++k)
        add_rows(out.bytes + at(k - 1), in.bytes + at(exclusive ? k - 1 : k), row, out.bytes + at(k));
    }
  };
}

}  // namespace

Definition cumsum() {
  return {.op = Op::CUMSUM,
          .traits = monotonic,
          .options_table = "CumsumOptions",
          .inputs = 2,
          .types = {FLOAT32, INT32, INT64},
          .shape_operands = {In::axes},
          .infer = infer_cumsum,
          .axes = {mixed_along_axes},
          .prepare = prepare_cumsum};
}

}  // namespace opfit::ops

// The operators that add whole rows to each other.
#include <algorithm>

#include "ops/math/elementwise.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// `out` may be `a`.
using AddRows = void (*)(const std::byte* a, const std::byte* b, size_t bytes, std::byte* out);

AddRows row_adder(DType dtype) {
  return dispatch<float, int32_t, int64_t>(dtype, []<class T>(T) -> AddRows {
    return [](const std::byte* a, const std::byte* b, size_t bytes, std::byte* out) {
      std::transform(reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(a + bytes),
                     reinterpret_cast<const T*>(b), reinterpret_cast<T*>(out), wrapping<std::plus<>, T>);
    };
  });
}

size_t bytes_after_axis(const Operand& operand, int axis) {
  return operand.shape().elements(axis + 1, operand.rank()) * element_size(operand.dtype());
}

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
      add_rows(i == 1 ? call.in(0).bytes : call.out().bytes, call.in(i).bytes, bytes, call.out().bytes);
  };
}

int summed_axis(const Call& call) { return call.in().shape().axis(call.in(1).integer()); }

Shapes infer_cumsum(const Call& call) {
  summed_axis(call);
  return infer_same_type(call);
}

Step prepare_cumsum(const Call& call, Planner& /*planner*/) {
  const Operand& in = call.in();
  const int axis = summed_axis(call);
  return [&in, &out = call.out(), add_rows = row_adder(in.dtype()), outer = in.shape().elements(0, axis),
          length = in.shape()[axis], row = bytes_after_axis(in, axis), exclusive = call.options().flag("exclusive"),
          reverse = call.options().flag("reverse")] {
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

Shapes infer_segment_sum(const Call& call) {
  const Shape& shape = call.in().shape();
  require_dtype(call.out(), call.in().dtype(), "the output");
  require_dtype(call.in(1), INT32, "the list of segments");
  require(!shape.empty() && call.in(1).shape() == Shape{shape[0]}, "the list of segments has shape ",
          call.in(1).shape(), ", expected one entry for each row of ", shape);
  const std::vector<int64_t> segments = call.in(1).integers();
  if (segments.empty()) return {shape};
  require(segments.front() >= 0 && std::ranges::is_sorted(segments), "the segments are negative or out of order");
  return {shape.with(0, segments.back() + 1)};
}

Step prepare_segment_sum(const Call& call, Planner& /*planner*/) {
  return [&in = call.in(), &out = call.out(), add_rows = row_adder(call.in().dtype()), segments = call.in(1).integers(),
          row = bytes_after_axis(call.in(), 0)] {
    std::fill_n(out.bytes, out.type.byte_size(), std::byte{0});
    for (size_t i = 0; i < segments.size(); ++i) {
      std::byte* total = out.bytes + segments[i] * row;
      add_rows(total, in.bytes + i * row, row, total);
    }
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

Definition cumsum() {
  return {.op = Op::CUMSUM,
          .traits = monotonic,
          .axes_operand = 1,
          .options_table = "CumsumOptions",
          .inputs = 2,
          .types = {FLOAT32, INT32, INT64},
          .shape_operands = {1},
          .infer = infer_cumsum,
          .prepare = prepare_cumsum};
}

Definition segment_sum() {
  return {.op = Op::SEGMENT_SUM,
          .options_table = "SegmentSumOptions",
          .inputs = 2,
          .types = {FLOAT32, INT32},
          .shape_operands = {1},
          .infer = infer_segment_sum,
          .prepare = prepare_segment_sum};
}

}  // namespace opfit::ops

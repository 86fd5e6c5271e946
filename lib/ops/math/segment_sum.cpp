#include <algorithm>

#include "ops/math/add_rows.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_segment_sum(const Call& call) {
  const Shape& shape = call.in().shape();
  require_dtype(call.out(), call.in().dtype(), "the output");
  require_dtype(call.in(In::indices), INT32, "segment_ids");
  require(!shape.empty() && call.in(In::indices).shape() == Shape{shape[0]}, "segment_ids has shape ",
          call.in(In::indices).shape(), ", expected one entry for each row of ", shape);
  const std::vector<int64_t> segments = call.in(In::indices).integers();
  if (segments.empty()) return {shape};
  require(segments.front() >= 0 && std::ranges::is_sorted(segments), "segment_ids has negative or unsorted values");
  return {shape.with(0, segments.back() + 1)};
}

Step prepare_segment_sum(const Call& call, Planner& /*planner*/) {
  return [&in = call.in(), &out = call.out(), add_rows = row_adder(call.in().dtype()),
          segments = call.in(In::indices).integers(), row = bytes_after_axis(call.in(), 0)] {
    std::fill_n(out.bytes, out.type.byte_size(), std::byte{0});
    for (size_t i = 0; i < segments.size(); ++i) {
      std::byte* total = out.bytes + segments[i] * row;
      add_rows(total, in.bytes + i * row, row, total);
    }
  };
}

}  // namespace

Definition segment_sum() {
  return {.op = Op::SEGMENT_SUM,
          .options_table = "SegmentSumOptions",
          .inputs = 2,
          .types = {FLOAT32, INT32},
          .shape_operands = {In::indices},
          .infer = infer_segment_sum,
          .axes = {[](const Call& call) { return AxisMap(1) + same_axes(call).from(1); }},
          .prepare = prepare_segment_sum};
}

}  // namespace opfit::ops

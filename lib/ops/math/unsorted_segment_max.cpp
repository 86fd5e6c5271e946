#include <algorithm>
#include <limits>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_unsorted_segment(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  require_dtype(call.in(In::indices), INT32, "segment_ids");
  require_dtype(call.in(In::count), INT32, "the number of segments");
  const Shape& data = call.in().shape();
  const Shape& segments = call.in(In::indices).shape();
  require(segments.rank() <= data.rank() && std::equal(segments.begin(), segments.end(), data.begin()),
          "segment_ids has shape ", segments, ", expected a prefix of ", data);
  const Dim count = call.in(In::count).integer();
  require(count >= 0, "the number of segments is ", count);
  return {Shape(data.begin() + segments.rank(), data.end()).with_inserted(0, count)};
}

// A row whose segment is negative is dropped. A segment without rows holds the lowest finite value.
Step prepare_unsorted_segment_max(const Call& call, Planner& /*planner*/) {
  const Shape& shape = call.out().shape();
  return dispatch<float, int32_t>(call.in().dtype(), [&]<class T>(T) -> Step {
    return [&call, count = shape[0], row = shape.elements(1, shape.rank())] {
      T* out = call.out().data<T>();
      std::fill_n(out, count * row, std::numeric_limits<T>::lowest());
      const T* in = call.in().data<T>();
      for (const Dim segment : std::span(call.in(In::indices).data<int32_t>(), call.in(In::indices).size())) {
        if (segment >= 0) {
          require_index(segment, count);
          for (Dim i = 0; i < row; ++i) out[segment * row + i] = std::max(out[segment * row + i], in[i]);
        }
        in += row;
      }
    };
  });
}

}  // namespace

Definition unsorted_segment_max() {
  return {.op = Op::UNSORTED_SEGMENT_MAX,
          .options_table = "UnsortedSegmentMaxOptions",
          .inputs = 3,
          .types = {FLOAT32, INT32},
          .shape_operands = {In::count},
          .infer = infer_unsorted_segment,
          .axes = {[](const Call& call) { return AxisMap(1) + same_axes(call).from(call.in(In::indices).rank()); }},
          .prepare = prepare_unsorted_segment_max};
}

}  // namespace opfit::ops

#include "import/operators/suppression.hpp"

#include <cfloat>
#include <cmath>

#include "import/control_flow.hpp"
#include "import/onnx_node.hpp"
#include "import/operators/interpolation.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

Value box_corners(const Value& boxes) {
  const Value center = slice(boxes, 2, 0, 2), half = relu(slice(boxes, 2, 2, 4)) * 0.5;
  return concat({center - half, center + half}, 2);
}

}  // namespace

Value self_suppressing(const Value& boxes, const Value& overlap) {
  const Value sides = slice(boxes, -1, 2, 4) - slice(boxes, -1, 0, 2);
  const Value area = abs(slice(sides, -1, 0, 1) * slice(sides, -1, 1, 2));
  const Value apart =
      cast(iota(boxes.size(-2), 0, 2), FLOAT32) * floats({0, 1, 0, 1}, {4}) + floats({0x1p100, 0, 0x1p101, 1}, {4});
  return select(both(greater(area, 0), less(overlap, 1)), boxes, apart);
}

Value builtin_threshold(const Value& overlap) { return clamp(overlap + overlap * 0x1.4p-24, FLT_MIN, 1); }

// The builtin takes equal scores in no useful order, so the candidates are sorted, with the earlier of equals in front,
// and compete by rank.
Value surviving_boxes(const Value& boxes, Value scores, const SuppressionLimits& limits) {
  // One more box, which is never a candidate, keeps the tensors from being empty.
  Value candidates = as_index(scores.size(0));
  scores = pad(scores, {0}, {1}, scalar(-INFINITY));
  if (limits.score) {
    const Value passes = greater(scores, limits.score);
    candidates = sum(cast(passes, INT32), {0}, false);
    scores = select(passes, scores, -INFINITY);
  }
  const Size sorted = maximum(candidates, 1).as_sizes().front();
  const Value order = make_all_sized(Op::TOPK_V2, {scores, as_index(sorted)}, {}, {sorted}, {FLOAT32, INT32})[1];
  const Size slots = clamp(limits.count, 1, as_index(sorted)).as_sizes().front();
  const Value overlap = builtin_threshold(limits.overlap);
  const Values found = make_all(Op::NON_MAX_SUPPRESSION_V4,
                                {self_suppressing(gather(pad(boxes, {0, 0}, {1, 0}), order, 0), limits.overlap),
                                 cast(candidates - iota(sorted), FLOAT32), as_index(slots), overlap, scalar(0)},
                                {}, {Result(INT32).shaped({dynamic_dim}), Result(INT32).shaped({})});
  return select(less(iota(slots), minimum(found[1], limits.count)), gather(order, found[0], 0), -1);
}

// A loop over images and classes adds rows of [image, class, box]. Those with a box of -1 are dropped at the end.
DEFINE_IMPORT(NonMaxSuppression) {
  const Value scores = node.input(1);
  require(node.input().rank() == 3 && scores.rank() == 3, "its boxes or its scores do not have rank 3");
  const Value boxes = node.flag("center_point_box") ? box_corners(node.input()) : node.input();
  const auto limit = [&](size_t index, const Value& usual) {
    return node.optional_input(index) ? reshape(node.input(index), {}) : usual;
  };
  const SuppressionLimits limits{cast(clamp(limit(2, scalar(0, INT64)), 0, to_end), INT32), limit(3, scalar(0)),
                                 limit(4, {})};
  const Size rows = scores.size(0) * scores.size(1);
  const Value classes = as_index(scores.size(1)), by_row = reshape(scores, {rows, scores.size(2)});
  Loop loop{.count = rows, .state = {int32s({0, 0, -1}, {1, 3})}, .allows_new_shapes = true};
  loop.body = [&](const Value& row, const Values& state) {
    const Value image = row / classes;
    const Value kept = surviving_boxes(gather(boxes, image, 0), gather(by_row, row, 0), limits);
    const Value added =
        pad(unsqueeze(kept, {1}), {0, 2}, {0, 0}) + stack({image, row - image * classes, scalar(0, INT32)}, 0);
    return Iteration{.state = {concat({state.front(), added}, 0)}};
  };
  const Value table = (rows.is(1) ? unrolled(loop) : as_while(loop)).front();
  return gather(cast(table, INT64), squeeze(true_positions(greater_equal(pick(table, 1, 2), 0)), {1}), 0);
}

}  // namespace opfit::importer

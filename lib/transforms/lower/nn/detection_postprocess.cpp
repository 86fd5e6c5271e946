// Non-maximum suppression is unrolled, one round for each detection.
#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Each is [boxes, 2], for y and x.
struct BoxCorners {
  Tensor* low;
  Tensor* high;
};

BoxCorners decoded_boxes(const Node& node, Builder& b) {
  const Shape& shape = node.input()->shape();
  Tensor* encodings = b.reshape(dequantized(b, node.input(In::boxes)), {shape[1], shape[2]});
  Tensor* anchors = dequantized(b, node.input(In::anchors));
  const auto offsets = [&](Dim first, opt::Field<float> y_scale, opt::Field<float> x_scale) {
    Tensor* scales = b.floats({node.options[y_scale], node.options[x_scale]}, {2});
    return b.make(Op::DIV, {b.slice(encodings, 1, first, 2), scales});
  };
  Tensor* sizes = b.slice(anchors, 1, 2, 2);
  Tensor* shifts = b.mul(offsets(0, opt::y_scale, opt::x_scale), sizes);
  Tensor* centres = b.add(shifts, b.slice(anchors, 1, 0, 2));
  Tensor* growth = b.make(Op::EXP, {offsets(2, opt::h_scale, opt::w_scale)});
  Tensor* halves = b.mul(growth, times(b, sizes, 0.5F));
  return {b.make(Op::SUB, {centres, halves}), b.add(centres, halves)};
}

Tensor* areas_of(Builder& b, BoxCorners boxes) {
  Tensor* sides = b.make(Op::SUB, {boxes.high, boxes.low}, {{opt::fused_activation_function, Activation::RELU}});
  return b.make(Op::REDUCE_PROD, {sides, b.int32s({1})});
}

// Intersection over union. Two empty boxes give NaN, which never exceeds a threshold.
Tensor* overlaps_with(Builder& b, BoxCorners boxes, Tensor* areas, Tensor* chosen) {
  Tensor* shared = areas_of(b, {b.make(Op::MAXIMUM, {boxes.low, b.gather(boxes.low, chosen, 0)}),
                                b.make(Op::MINIMUM, {boxes.high, b.gather(boxes.high, chosen, 0)})});
  return b.make(Op::DIV, {shared, b.make(Op::SUB, {b.add(areas, b.gather(areas, chosen, 0)), shared})});
}

}  // namespace

DEFINE_PATTERN(unroll_detection,
               "Replaces TFLite_Detection_PostProcess with builtins, one ARG_MAX per detection, if it uses fast "
               "non-maximum suppression",
               .exactness = Exactness::within_rounding, .custom_kind = "TFLite_Detection_PostProcess") {
  constexpr Dim max_rounds = 256;
  const Options& options = node.options;
  const Dim rounds = options[opt::max_detections];
  const Dim classes = options[opt::num_classes];
  if (options[opt::use_regular_nms]) return decline("it uses per-class non-maximum suppression (use_regular_nms)");
  if (options[opt::max_classes_per_detection] != 1) return decline("max_classes_per_detection is not 1");
  if (rounds > max_rounds) return decline("max_detections is ", rounds, ", and the limit is ", max_rounds);
  require_static_operands(node);
  const auto compare = [&](Op op, Tensor* x, Tensor* y) { return b.make(op, {x, y}, {}, DType::BOOL); };
  const auto select = [&](Tensor* condition, Tensor* x, Tensor* y) {
    return b.make(Op::SELECT_V2, {condition, x, y}, {}, DType::FLOAT32);
  };

  const Dim count = node.input(In::scores)->shape()[1];
  const Dim columns = node.input(In::scores)->shape()[2];
  Tensor* by_class =
      b.slice(b.reshape(dequantized(b, node.input(In::scores)), {count, columns}), 1, columns - classes, classes);
  Tensor* scores = b.make(Op::REDUCE_MAX, {by_class, b.int32s({1})});
  const BoxCorners boxes = decoded_boxes(node, b);
  Tensor* areas = areas_of(b, boxes);
  Tensor* numbers = counting(b, {count});
  Tensor* dropped = b.scalar(-INFINITY);
  // The usual threshold of 1e-8 would be 0 in float16, so both sides are scaled up.
  Tensor* scaled = scores;
  float threshold = options[opt::nms_score_threshold];
  for (const FloatFormat& format = b.float_format();
       format.is_narrow() && threshold > 0 && threshold < format.min_normal;) {
    scaled = times(b, scaled, 1 / format.min_normal);
    threshold /= format.min_normal;
  }
  Tensor* left = select(compare(Op::GREATER_EQUAL, scaled, b.scalar(threshold)), scores, dropped);
  Tensors winners, winning_scores;
  for (Dim round = 0; round < rounds; ++round) {
    Tensor* winner = winners.emplace_back(b.arg_max(b.reshape(left, {1, count}), 1));
    winning_scores.push_back(b.gather(left, winner, 0));
    Tensor* overlaps = overlaps_with(b, boxes, areas, winner);
    left = select(compare(Op::GREATER, overlaps, b.scalar(options[opt::nms_iou_threshold])), dropped, left);
    left = select(compare(Op::EQUAL, numbers, winner), dropped, left);
  }

  Tensor* chosen = b.concatenate(winners, 0);
  Tensor* is_found = compare(Op::GREATER, b.concatenate(winning_scores, 0), dropped);
  const auto found = [&](Tensor* values, const Tensor* output) {
    Tensor* rows = b.gather(b.reshape(values, {count, values->shape().elements() / count}), chosen, 0);
    return b.reshape(select(b.reshape(is_found, {rounds, 1}), rows, b.scalar(0)), output->shape());
  };
  return b.replace({found(b.concatenate({boxes.low, boxes.high}, 1), node.output(0)),
                    found(b.cast(b.arg_max(by_class, 1), DType::FLOAT32), node.output(1)),
                    found(scores, node.output(2)),
                    b.make(Op::SUM, {b.cast(is_found, DType::FLOAT32), b.int32s({0})}, {{opt::keep_dims, true}})});
}

}  // namespace opfit::transforms

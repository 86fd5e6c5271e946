#include <algorithm>

#include "kernels/detection/non_max_suppression.hpp"
#include "ops/activation.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

struct DetectionSettings {
  explicit DetectionSettings(const Options& options)
      : limit(options[opt::max_detections]),
        limit_per_class(options[opt::detections_per_class]),
        labels_per_box(options[opt::max_classes_per_detection]),
        classes(options[opt::num_classes]),
        is_per_class(options[opt::use_regular_nms]),
        min_score(options[opt::nms_score_threshold]),
        max_overlap(options[opt::nms_iou_threshold]),
        scales{options[opt::y_scale], options[opt::x_scale], options[opt::h_scale], options[opt::w_scale]} {
    require(limit >= 0, "max_detections is ", limit, ", expected 0 or more");
    require(labels_per_box > 0, "max_classes_per_detection is ", labels_per_box, ", expected 1 or more");
    require(!is_per_class || limit_per_class > 0, "detections_per_class is ", limit_per_class, ", expected 1 or more");
    require(classes > 0, "num_classes is ", classes, ", expected 1 or more");
    require(max_overlap > 0 && max_overlap <= 1, "nms_iou_threshold is ", max_overlap,
            ", expected more than 0 and at most 1");
  }

  Dim limit;
  Dim limit_per_class;
  Dim labels_per_box;
  Dim classes;
  bool is_per_class;
  float min_score;
  float max_overlap;
  std::array<float, 4> scales;
};

Shapes infer_detection(const Call& call) {
  const DetectionSettings settings(call.options());
  const Shape& boxes = call.in(In::boxes).shape();
  const Shape& scores = call.in(In::scores).shape();
  require(boxes.rank() == 3 && boxes[0] == 1 && boxes[2] >= 4, "the boxes have shape ", boxes,
          ", expected [1,boxes,4 or more]");
  const Shape plain{1, boxes[1], settings.classes};
  require(scores == plain || scores == plain.with(2, settings.classes + 1), "the scores have shape ", scores,
          ", expected ", plain, " or one more class for the background");
  require(call.in(In::anchors).shape() == Shape{boxes[1], 4}, "the anchors have shape ", call.in(In::anchors).shape(),
          ", expected ", Shape{boxes[1], 4});
  for (const Operand* output : call.outputs) require_dtype(*output, FLOAT32, "an output");
  const Dim slots = checked_mul(settings.limit, settings.labels_per_box);
  return {{1, slots, 4}, {1, slots}, {1, slots}, {1}};
}

// Truth a function that returns the operand's current contents as floats.
std::function<const float*()> float_reader(const Operand& operand, std::string_view role, Planner& planner) {
  if (operand.dtype() == FLOAT32) return [&operand] { return operand.data<float>(); };
  require(operand.dtype() == UINT8, role, " are ", operand.dtype(), ", expected float32 or uint8");
  require_per_tensor(operand.type, role);
  std::array<float, 256> reals{};
  for (int stored = 0; stored < 256; ++stored)
    reals[stored] = static_cast<float>(stored - operand.quant().zero_point()) * operand.quant().scale();
  return [reals, &operand, &space = planner.scratch(checked_mul(operand.size(), sizeof(float)))] {
    std::ranges::transform(std::span(operand.data<uint8_t>(), operand.size()), space.data<float>(),
                           [&](uint8_t stored) { return reals[stored]; });
    return space.data<float>();
  };
}

void write_detections(const Call& call, const DetectionSettings& settings, const kernels::Suppression& rule,
                      kernels::Detection* space, uint32_t* labels) {
  for (const Operand* output : call.outputs) std::fill_n(output->data<float>(), output->size(), 0.0F);
  const auto write = [&](size_t slot, uint32_t box, uint32_t label) {
    call.out(0).data<kernels::Box>()[slot] = rule.boxes[box];
    call.out(1).data<float>()[slot] = static_cast<float>(label);
    call.out(2).data<float>()[slot] = rule.scores[box * rule.row_stride + label];
  };
  const auto found = settings.is_per_class ? rule.within_classes(settings.limit, settings.limit_per_class, space)
                                           : rule.across_classes(settings.limit, space);
  const size_t ranked = std::min(settings.labels_per_box, settings.classes);
  for (size_t i = 0; i < found.size(); ++i) {
    if (settings.is_per_class) {
      write(i, found[i].box, found[i].label);
      continue;
    }
    rule.rank_labels(found[i].box, ranked, labels);
    for (size_t rank = 0; rank < ranked; ++rank) write(i * settings.labels_per_box + rank, found[i].box, labels[rank]);
  }
  *call.out(3).data<float>() = static_cast<float>(found.size());
}

Step prepare_detection(const Call& call, Planner& planner) {
  const DetectionSettings settings(call.options());
  const size_t count = call.in(In::boxes).shape()[1];
  const size_t box_stride = call.in(In::boxes).shape()[2];
  const size_t score_stride = call.in(In::scores).shape()[2];
  const auto read_encodings = float_reader(call.in(In::boxes), "the boxes", planner);
  const auto read_scores = float_reader(call.in(In::scores), "the scores", planner);
  const auto read_anchors = float_reader(call.in(In::anchors), "the anchors", planner);
  const Operand& decoded = planner.scratch(count * sizeof(kernels::Box));
  const Operand& space = planner.scratch((count + settings.limit) * sizeof(kernels::Detection));
  const Operand& labels = planner.scratch(settings.classes * sizeof(uint32_t));
  // Each candidate is compared with the boxes kept so far.
  const auto kept = static_cast<double>(std::min<size_t>(count, settings.limit));
  planner.add_work(static_cast<double>(settings.is_per_class ? call.in(In::scores).size() : count) * kept);
  const size_t background = count == 0 ? 0 : score_stride - settings.classes;
  return [=, &call, &decoded, &space, &labels] {
    const float* encodings = read_encodings();
    const float* anchors = read_anchors();
    const std::span boxes(decoded.data<kernels::Box>(), count);
    for (size_t i = 0; i < count; ++i) {
      boxes[i] = kernels::decode_box(encodings + i * box_stride, anchors + i * 4, settings.scales);
      if (boxes[i].top > boxes[i].bottom || boxes[i].left > boxes[i].right) fail("anchor ", i, " has a negative size");
    }
    const kernels::Suppression rule{.boxes = boxes,
                                    .scores = read_scores() + background,
                                    .row_stride = score_stride,
                                    .classes = static_cast<size_t>(settings.classes),
                                    .min_score = settings.min_score,
                                    .max_overlap = settings.max_overlap};
    write_detections(call, settings, rule, space.data<kernels::Detection>(), labels.data<uint32_t>());
  };
}

}  // namespace

// Inputs: box encodings, class scores, anchors. Outputs: boxes, classes, scores, detection count. Unused slots are
// zero.
Definition detection_post_process() {
  return {.custom_kind = "TFLite_Detection_PostProcess",
          .inputs = 3,
          .outputs = 4,
          .types = {FLOAT32, UINT8},
          .infer = infer_detection,
          .prepare = prepare_detection};
}

}  // namespace opfit::ops

#include "format/custom/detection.hpp"

namespace opfit {

// Exporters differ in how they type a number or a flag, and LiteRT takes any of them.
Options decode_detection(const format::Attributes& attributes, const Node& /*node*/) {
  Options options("DetectionOptions", {});
  const auto set_count = [&](opt::Field<int64_t> field) {
    const double count = attributes.number(field.name);
    require(count >= 0 && count <= INT32_MAX, field.name, " is ", count, ", expected a 32-bit count");
    options.set({field, static_cast<int64_t>(count)});
  };
  for (const auto field : {opt::max_detections, opt::max_classes_per_detection, opt::num_classes}) set_count(field);
  if (attributes.has("detections_per_class")) set_count(opt::detections_per_class);
  if (attributes.has("use_regular_nms")) options.set({opt::use_regular_nms, attributes.number("use_regular_nms") != 0});
  for (const auto field :
       {opt::nms_score_threshold, opt::nms_iou_threshold, opt::y_scale, opt::x_scale, opt::h_scale, opt::w_scale})
    options.set({field, attributes.number(field.name)});
  return options;
}

}  // namespace opfit

#include "format/custom/detection.hpp"

namespace opfit {

// Exporters differ in how they type a number or a flag, and LiteRT takes any of them.
Options decode_detection(const format::Attributes& attributes, const Node& /*node*/) {
  Options options("DetectionOptions", {});
  const auto set_count = [&](std::string_view name) {
    const double count = attributes.number(name);
    require(count >= 0 && count <= INT32_MAX, name, " is ", count, ", expected a 32-bit count");
    options.set({name, static_cast<int64_t>(count)});
  };
  for (const char* name : {"max_detections", "max_classes_per_detection", "num_classes"}) set_count(name);
  if (attributes.has("detections_per_class")) set_count("detections_per_class");
  if (attributes.has("use_regular_nms")) options.set({"use_regular_nms", attributes.number("use_regular_nms") != 0});
  for (const char* name : {"nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"})
    options.set({name, attributes.number(name)});
  return options;
}

}  // namespace opfit

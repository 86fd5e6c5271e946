#include "format/custom/detection.hpp"

#include <flatbuffers/flexbuffers.h>

#include "format/custom/decoders.hpp"
#include "support/catch.hpp"

namespace opfit::test {
namespace {

// Exporters write whole numbers and both widths of real alike.
Options decoded_detection(std::string& fault, bool has_classes = true) {
  flexbuffers::Builder map;
  map.Map([&] {
    map.Int("max_detections", 4);
    map.UInt("max_classes_per_detection", 1);
    if (has_classes) map.Int("num_classes", 2);
    map.Float("nms_score_threshold", 0.25F);
    map.IndirectDouble("nms_iou_threshold", 0.4);
    map.Int("y_scale", 10);
    for (const char* name : {"x_scale", "h_scale", "w_scale"}) map.Float(name, 5);
  });
  map.Finish();
  Graph graph;
  Node* node = graph.add_node({.op = Op::CUSTOM}, {}, {});
  CustomOperator custom{std::string(detection_kind), Bytes::of(map.GetBuffer())};
  format::decode_custom_operator(custom, *node);
  fault = custom.fault;
  return node->options;
}

}  // namespace

TEST_CASE("detection options take their defaults, and a missing one is kept as a fault") {
  std::string fault;
  const Options options = decoded_detection(fault);
  CHECK(fault.empty());
  CHECK(options[opt::detections_per_class] == 100);
  CHECK_FALSE(options[opt::use_regular_nms]);
  CHECK(options[opt::nms_iou_threshold] == 0.4F);
  CHECK(options[opt::y_scale] == 10);
  decoded_detection(fault, false);
  CHECK(fault == "num_classes is missing");
}

}  // namespace opfit::test

#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// Boxes 0 and 1 coincide. Box 2 is moved down from its anchor by its own height.
std::vector<Array> detect(const Settings& settings, const Array& scores) {
  const Options options("DetectionOptions", {{opt::max_detections, 4},
                                             {opt::max_classes_per_detection, 1},
                                             {opt::num_classes, 2},
                                             {opt::nms_score_threshold, 0.25},
                                             {opt::nms_iou_threshold, 0.4},
                                             {opt::y_scale, 10.0},
                                             {opt::x_scale, 5.0},
                                             {opt::h_scale, 5.0},
                                             {opt::w_scale, 5.0}});
  SingleOp op("TFLite_Detection_PostProcess", options.with(settings));
  op.input(floats({1, 3, 4}, {0, 0, 0, 0, 0, 0, 0, 0, 10, 0, 0, 0})).input(scores);
  op.constant(floats({3, 4}, {1, 1, 2, 2, 1, 1, 2, 2, 1, 1, 2, 2}));
  for (int i = 0; i < 4; ++i) op.output(DType::FLOAT32);
  return op.run_all();
}

Array detection_scores() { return quantized(DType::UINT8, {1, 3, 3}, 0.125F, 1, {9, 5, 2, 9, 3, 5, 9, 7, 7}); }

}  // namespace

TEST_CASE("fast suppression prefers the first of equal boxes and classes, and clears unused slots") {
  const auto found = detect({}, detection_scores());
  CHECK(found[0] == floats({1, 4, 4}, {2, 0, 4, 2, 0, 0, 2, 2, 0, 0, 0, 0, 0, 0, 0, 0}));
  CHECK(found[1].reals() == Reals{0, 0, 0, 0});
  CHECK(found[2].reals() == Reals{0.75, 0.5, 0, 0});
  CHECK(found[3].reals() == Reals{2});
}

TEST_CASE("regular suppression lets boxes of different classes overlap") {
  const auto found = detect({{opt::use_regular_nms, true}}, detection_scores());
  CHECK(found[1].reals() == Reals{0, 1, 0, 1});
  CHECK(found[2].reals() == Reals{0.75, 0.75, 0.5, 0.5});
  CHECK(detect({{opt::use_regular_nms, true}, {opt::detections_per_class, 1}}, detection_scores())[3].reals() ==
        Reals{2});
}

TEST_CASE("detection refuses options that do not suit its operands") {
  CHECK_FAILS_WITH(detect({{opt::num_classes, 4}}, detection_scores()), "the scores have shape [1,3,3]");
  CHECK_FAILS_WITH(detect({{opt::nms_iou_threshold, 0.0}}, detection_scores()), "nms_iou_threshold is 0");
  CHECK_FAILS_WITH(detect({}, int32s({1, 3, 2}, {0, 0, 0, 0, 0, 0})), "the scores are int32");
}

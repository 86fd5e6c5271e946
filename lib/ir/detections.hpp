#pragma once

#include <optional>

#include "ir/array.hpp"

namespace opfit {

struct Detection {
  float score = 0;
  Dim label = 0;
  Dim anchor = 0;              // for a model that scores every anchor
  std::array<float, 4> box{};  // for one that lists its results: two opposite corners
};

// The outputs of a detector, in one of the usual forms:
//   boxes [1, N, 4] with scores [1, N] and perhaps classes [1, N], after non-maximum suppression;
//   boxes [1, A, 4 or more] with scores or logits [1, A, C], as in SSD and BlazeFace;
//   [1, A, 5 + C] with objectness, as in YOLOv5 and YOLOX, or [1, 4 + C, A], as in YOLOv8.
class DetectorOutputs {
 public:
  // Nothing if the outputs have none of these forms.
  static std::optional<DetectorOutputs> recognize(const std::vector<Array>& outputs);

  // From these outputs, or those of a converted model.
  std::vector<Detection> read(const std::vector<Array>& outputs, float min_score) const;
  bool is_same(const Detection& a, const Detection& b) const;

 private:
  enum class Form : uint8_t { list, scores, logits, objectness, anchors_last };

  DetectorOutputs(Form form, size_t scores) : form_(form), scores_(scores) {}

  Form form_;
  size_t scores_;  // these three are outputs
  size_t boxes_ = 0;
  std::optional<size_t> classes_;
};

}  // namespace opfit

#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// The last operator of SSD object detectors, to DetectionOptions.
namespace opfit {

inline constexpr std::string_view detection_kind = "TFLite_Detection_PostProcess";

Options decode_detection(const format::Attributes& attributes, const Node& node);

}  // namespace opfit

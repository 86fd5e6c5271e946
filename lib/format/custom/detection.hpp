#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// Decodes the options of TFLite_Detection_PostProcess, the last operator of SSD detectors, to DetectionOptions.
namespace opfit {

inline constexpr std::string_view detection_kind = "TFLite_Detection_PostProcess";

Options decode_detection(const format::Attributes& attributes, const Node& node);

}  // namespace opfit

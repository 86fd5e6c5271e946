#pragma once

#include "quantize/calibration.hpp"

namespace opfit::quantizer {

// Takes the layers in order, and gives each the integer weights and bias that come closest to the float layer's results
// from the inputs that it really gets, with all the errors before it. This is bias correction and error-aware rounding
// in one least-squares problem. `quantized` is `exact` with quantised layers, and neither has state.
void refit_layers(const Model& exact, Model& quantized, const Calibration& calibration,
                  const std::vector<size_t>& offered);

}  // namespace opfit::quantizer

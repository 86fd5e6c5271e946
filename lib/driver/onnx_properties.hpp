#pragma once

#include "format/onnx/reader.hpp"
#include "ir/model.hpp"

namespace opfit {

// Gives an imported model what the ONNX writer put in the file's properties and a run needs: the scales of quantised
// ports, the first values of state ports, and the declared changes.
void restore_properties(Model& model, const onnx::StoredModel& stored);

}  // namespace opfit

#pragma once

#include "driver/transform.hpp"

namespace opfit {

// Runs the passes that the options call for, in order. They log to `context`, and put their assessments in `done`.
void run_passes(PassContext& context, const TransformOptions& options, Transformation& done,
                const std::function<void(const PassRecord&)>& after_each = {});

}  // namespace opfit

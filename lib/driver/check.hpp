#pragma once

#include "driver/transform.hpp"

namespace opfit {

// `options` must name a target. Nothing is written.
Check check_file(const std::string& path, const TransformOptions& options);

// The same for every built-in target.
Survey survey_file(const std::string& path, TransformOptions options);

}  // namespace opfit

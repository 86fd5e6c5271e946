#pragma once

#include "driver/transform.hpp"

namespace opfit {

// `options` must name a target. Nothing is written.
Check check_file(const std::string& path, const TransformOptions& options);

}  // namespace opfit

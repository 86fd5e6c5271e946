#pragma once

#include "rewrite/pass.hpp"
#include "targets/target.hpp"

namespace opfit::targets {

// What a release of TensorFlow Lite, such as "2.14", runs correctly.
Target release_target(const std::string& release);

// Lowers the operators that do not fit that release. Those that remain are logged as refusals.
Pass fit_runtime_release(const std::string& release);

}  // namespace opfit::targets

#pragma once

#include "rewrite/pass.hpp"

namespace opfit::targets {

// Lowers the operators that this release of TensorFlow Lite, such as "2.14", does not have. Those that remain are
// logged as refusals.
rewrite::Pass fit_runtime_release(const std::string& release);

}  // namespace opfit::targets

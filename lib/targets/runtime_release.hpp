#pragma once

#include "rewrite/pass.hpp"
#include "targets/target.hpp"

namespace opfit::targets {

// What a release of TensorFlow Lite, such as "2.14", runs correctly.
Target release_target(const std::string& release);

// Logs a refusal for each operator that does not fit `target`, which is release_target(release).
void check_runtime_release(PassContext& context, const Target& target, const std::string& release);

}  // namespace opfit::targets

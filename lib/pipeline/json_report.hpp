#pragma once

#include "pipeline/verify.hpp"

// Results as JSON documents, each ending in a newline. Scripts rely on the keys.
namespace opfit {

std::string to_json(const Verification& verification);

}  // namespace opfit

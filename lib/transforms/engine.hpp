#pragma once

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/pass.hpp"

// Transforms use the rewrite engine's names unqualified.
namespace opfit::transforms {
using namespace rewrite;
}

#pragma once

#include "ir/model.hpp"
#include "rewrite/patterns.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit {

struct TransformOptions {
  rewrite::Patterns custom_patterns = rewrite::custom_operator_patterns();
};

struct Transformation {
  std::vector<rewrite::Rewrite> rewrites;
  std::vector<std::string> warnings;
};

// Rewrites the model in place.
Transformation transform(Model& model, const TransformOptions& options);

}  // namespace opfit

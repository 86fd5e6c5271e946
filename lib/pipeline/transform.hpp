#pragma once

#include "pipeline/input_shapes.hpp"
#include "rewrite/patterns.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit {

struct TransformOptions {
  rewrite::Patterns custom_patterns = rewrite::custom_operator_patterns();
  std::vector<std::string> kept_custom;  // names of custom operators to leave alone
  std::vector<InputShape> input_shapes;
};

struct Transformation {
  std::vector<rewrite::Rewrite> rewrites;  // by subgraph and original node
  std::vector<std::string> warnings;
};

// Rewrites the model in place.
Transformation transform(Model& model, const TransformOptions& options);

}  // namespace opfit

#pragma once

#include "report/results.hpp"
#include "transforms/patterns.hpp"
#include "transforms/shapes/input_shapes.hpp"

namespace opfit {

struct TransformOptions {
  rewrite::Patterns custom_patterns = transforms::custom_operator_patterns();
  std::vector<std::string> kept_custom;  // names of custom operators to leave alone
  std::vector<InputShape> input_shapes;
  const targets::Target* target = nullptr;
  bool exact = false;  // rules out lowerings that hold only within rounding
  bool io_int32 = false;
  bool lists_calls = true;  // in the assessments
};

// Rewrites the model in place.
Transformation transform(Model& model, const TransformOptions& options);

}  // namespace opfit

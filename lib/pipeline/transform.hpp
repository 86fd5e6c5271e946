#pragma once

#include "pipeline/input_shapes.hpp"
#include "rewrite/patterns.hpp"
#include "rewrite/rewriter.hpp"
#include "target/assessment.hpp"

namespace opfit {

struct TransformOptions {
  rewrite::Patterns custom_patterns = rewrite::custom_operator_patterns();
  std::vector<std::string> kept_custom;  // names of custom operators to leave alone
  std::vector<InputShape> input_shapes;
  const target::Target* target = nullptr;
  bool exact = false;  // rules out lowerings that hold only within rounding
  bool io_int32 = false;
  bool lists_calls = true;  // in the assessments
};

struct Transformation {
  std::vector<rewrite::Rewrite> rewrites;  // by subgraph and original node
  std::vector<std::string> warnings;
  // With a target.
  std::optional<target::Assessment> before;
  std::optional<target::Assessment> after;

  rewrite::Exactness exactness() const;
  // The rewrites that have an effect.
  std::vector<const rewrite::Rewrite*> rewrites_with(bool rewrite::Effects::*effect) const;
};

// Rewrites the model in place.
Transformation transform(Model& model, const TransformOptions& options);

}  // namespace opfit

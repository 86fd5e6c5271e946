#pragma once

#include "pipeline/transform.hpp"

namespace opfit {

// How a model fits a target as it is, and how it would after a conversion.
struct Check {
  std::string model;
  Transformation trial;
  // For each node as it is: the first node that a conversion would leave of it on the host, if any.
  std::vector<std::optional<size_t>> left_on_host;

  const target::Assessment& as_is() const { return *trial.before; }
  const target::Assessment& converted() const { return *trial.after; }
};

// `options` must name a target. Nothing is written.
Check check_file(const std::string& path, const TransformOptions& options);

}  // namespace opfit

#pragma once

#include <optional>

#include "evaluate/verify.hpp"
#include "rewrite/rewriter.hpp"
#include "targets/assessment.hpp"

// What the driver produces. The text, JSON and HTML reports are all made from these.
namespace opfit {

// The process's exit status.
enum class Status : uint8_t { done = 0, bad_input = 1, usage = 2, does_not_fit = 3, results_differ = 4 };

struct Transformation {
  std::vector<rewrite::Rewrite> rewrites;  // by subgraph and original node
  std::vector<std::string> warnings;
  // With a target.
  std::optional<targets::Assessment> before;
  std::optional<targets::Assessment> after;

  rewrite::Exactness exactness() const;
  // The rewrites that have an effect.
  std::vector<const rewrite::Rewrite*> rewrites_with(bool rewrite::Effects::*effect) const;
};

struct ListedOperator {
  std::string label;
  bool is_custom = false;
  bool is_new = false;
};

struct Conversion {
  std::string input;
  std::string output;
  Status status = Status::done;
  std::string error;  // if the status is bad_input
  size_t operators_before = 0;
  size_t operators_after = 0;
  size_t input_bytes = 0;  // these two once the output is made
  size_t output_bytes = 0;
  std::vector<ListedOperator> listed_before;  // on request
  std::vector<ListedOperator> listed_after;
  Transformation transformation;
  std::optional<Verification> verification;
};

// How a model fits a target as it is, and how it would after a conversion.
struct Check {
  std::string model;
  Transformation trial;
  // For each node as it is: the first node that a conversion would leave of it on the host, if any.
  std::vector<std::optional<size_t>> left_on_host;

  const targets::Assessment& as_is() const { return *trial.before; }
  const targets::Assessment& converted() const { return *trial.after; }
};

}  // namespace opfit

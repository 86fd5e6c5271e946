#pragma once

#include "evaluate/comparison.hpp"
#include "ir/model.hpp"
#include "ops/planner.hpp"

namespace opfit {

struct VerifyOptions {
  std::vector<std::string> input_files;  // for the main subgraph; without them, seeded inputs of several kinds
  Tolerance tolerance;
  bool narrowed_io = false;  // the second model has int32 for the first's int64 inputs and outputs
  bool keeps_state = true;   // from one input to the next
  ops::RunSettings settings;
};

struct OutputVerdict {
  size_t subgraph = 0;
  std::string name;
  Difference difference;  // over all the inputs that were tried
};

// Where two models part: the first tensor that both have, by name, and that differs.
struct FirstDifference {
  std::string inputs;  // the kind that showed it
  size_t subgraph = 0;
  std::string tensor;
  std::string producer;  // the operator in the second model
  std::string rewrite;   // the pattern that made that operator, where it is known
  Difference difference;
};

void append_text(std::string& text, const FirstDifference& first_difference);

struct Verification {
  std::vector<std::string> inputs;  // the kinds that were tried
  std::vector<OutputVerdict> outputs;
  std::optional<FirstDifference> first_difference;
  std::string failure;  // why the second model could not run where the first did

  bool agrees() const;
};

// Runs every entry point of both models on the same inputs. It is an Error if the first cannot run at all.
Verification verify(const Model& expected, const Model& found, const VerifyOptions& options);

}  // namespace opfit

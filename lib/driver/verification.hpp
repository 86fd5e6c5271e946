#pragma once

#include "driver/declared_changes.hpp"

namespace opfit {

// The user's tolerances. Each overrides what the second model declares.
struct Allowances {
  std::optional<double> tolerance;
  std::optional<int64_t> steps;
  std::optional<double> min_snr;
  bool ignores_declared = false;
  std::string signature;
};

// Two models in the forms in which they can be compared: the first cut and resized as the second was, and the second
// with its state fed back and its ports in their original layout. The originals must outlive it.
class ComparablePair {
 public:
  // With `resizes_batch`, the first model gets a new batch size too, where it would otherwise run in pieces.
  ComparablePair(const Model& first, const Model& second, const DeclaredChanges& changes, const std::string& signature,
                 bool resizes_batch);

  const Model& first() const { return *first_; }
  const Model& second() const { return *second_; }
  // Before the cut, and just after it. Null if there is none.
  const Model* whole = nullptr;
  const Model* part = nullptr;
  bool has_updated_sizes = false;

 private:
  const Model* keep(Model model) { return &made_.emplace_back(std::move(model)); }

  std::deque<Model> made_;
  const Model* first_;
  const Model* second_;
};

// Sets the options that follow from the changes.
VerifyOptions allowing_for(const DeclaredChanges& changes, VerifyOptions options);

// The one verdict on two models, for `verify` and for `convert --verify`.
Verification verify_models(const Model& first, const Model& second, const VerifyOptions& options,
                           const Allowances& allowed);

// What another framework computes from the original model.
struct ExpectedResults {
  std::string path;
  std::vector<NamedArray> outputs;           // in place of that file
  std::vector<NamedArray> generated_inputs;  // in order; without them, the results are for the input files

  bool empty() const { return path.empty() && outputs.empty(); }
};

// Checks `second`, which was converted from `first`, against them. Frameworks round quantised values in their own
// ways, so those need only a signal-to-noise ratio, unless a tolerance is given.
Verification verify_against_expected(const Model& first, const Model& second, const ExpectedResults& expected,
                                     VerifyOptions options, const Allowances& allowed, bool has_float16);

bool has_quantized_values(const Model& model);

// For `compare`.
Accuracy compare_models(const Model& first, const Model& second, CompareOptions options, const std::string& signature);

// Repeats a conversion whose output differs from its input, and names the first pass after which it does.
std::string first_failing_pass(const Model& original, TransformOptions transform, const VerifyOptions& options,
                               const Allowances& allowed);

}  // namespace opfit

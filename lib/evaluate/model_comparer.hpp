#pragma once

#include <unordered_map>

#include "evaluate/evidence.hpp"
#include "evaluate/model_runner.hpp"
#include "evaluate/verify.hpp"

namespace opfit {

// Runs two models on one input after another, and collects the result. The models keep their state from run to run.
class ModelComparer {
 public:
  enum class Overflow : uint8_t { disqualifies, is_allowed };
  enum class Trial : uint8_t { compared, overflowed, refused };

  ModelComparer(const Model& expected, const Model& found, const std::vector<EntryPair>& entries,
                const VerifyOptions& options, double work_limit, Verification& result);

  // `inputs` are in the order of the first model's entry point. If that model refuses them, or overflows on them, they
  // say nothing about the second.
  Trial compare_on(size_t entry, const std::string& kind, const std::vector<Array>& inputs, Overflow overflow);

  // Why the first model last refused its inputs.
  const std::string& refusal() const { return refusal_; }

  // One for each of Verification::outputs.
  const std::vector<OutputEvidence>& evidence() const { return evidence_; }

  // A tensor that both models compute under one name, and that has differed although the outputs have not.
  const std::string& suspect() const { return suspect_; }

 private:
  std::vector<Array> run_expected(size_t entry, const std::vector<Array>& inputs,
                                  const runtime::Observer& observer = {});
  std::vector<Array> run_found(size_t entry, const std::vector<Array>& inputs, const runtime::Observer& observer = {});
  void restore_state();
  void find_first_difference(size_t entry, const std::string& kind, const std::vector<Array>& inputs,
                             const Tolerance& tolerance);

  const std::vector<EntryPair>& entries_;
  const VerifyOptions& options_;
  Verification& result_;
  ModelRunner expected_;
  ModelRunner found_;
  bool has_state_;
  std::vector<size_t> first_outputs_;  // by entry, in Verification::outputs
  std::vector<OutputEvidence> evidence_;
  std::vector<std::pair<size_t, std::vector<Array>>> history_;  // the runs that led to the present state
  std::string refusal_;
  std::string suspect_;
};

}  // namespace opfit

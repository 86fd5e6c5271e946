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

  // What the two models made of some inputs, which are in the order of the first model's entry point.
  struct Runs {
    std::vector<Array> inputs;
    Trial trial = Trial::compared;
    std::vector<Array> expected;
    std::vector<Array> found;
    std::optional<std::string> error;  // the first model's if it refused, or else the second's
    std::string suspect;
  };

  // If the first model refuses the inputs, or overflows on them, they say nothing about the second.
  Trial compare_on(size_t entry, const std::string& kind, const std::vector<Array>& inputs, Overflow overflow);

  // compare_on in two steps, so that samples can run side by side. That needs models without state.
  size_t samples_at_once() const { return runners_.size(); }
  std::vector<Runs> run_all(size_t entry, size_t count, const std::function<std::vector<Array>(size_t)>& inputs,
                            Overflow overflow);
  Trial compare_runs(size_t entry, const std::string& kind, const Runs& runs);

  // Why the first model last refused its inputs.
  const std::string& refusal() const { return refusal_; }

  // One for each of Verification::outputs.
  const std::vector<OutputEvidence>& evidence() const { return evidence_; }

  // A tensor that both models compute under one name, and that has differed although the outputs have not.
  const std::string& suspect() const { return suspect_; }

 private:
  struct Runners {
    ModelRunner expected;
    ModelRunner found;
  };

  std::vector<Array> run_expected(Runners& runners, size_t entry, const std::vector<Array>& inputs,
                                  const runtime::Observer& observer = {}) const;
  std::vector<Array> run_found(Runners& runners, size_t entry, const std::vector<Array>& inputs,
                               const runtime::Observer& observer = {}) const;
  Runs run_both(Runners& runners, size_t entry, std::vector<Array> inputs, Overflow overflow) const;
  void restore_state();
  void find_first_difference(size_t entry, const std::string& kind, const std::vector<Array>& inputs,
                             const Tolerance& tolerance);

  const std::vector<EntryPair>& entries_;
  const VerifyOptions& options_;
  Verification& result_;
  size_t main_subgraph_;
  bool has_state_;
  std::deque<Runners> runners_;        // by thread
  std::vector<size_t> first_outputs_;  // by entry, in Verification::outputs
  std::vector<OutputEvidence> evidence_;
  std::vector<std::pair<size_t, std::vector<Array>>> history_;  // the runs that led to the present state
  std::string refusal_;
  std::string suspect_;
};

}  // namespace opfit

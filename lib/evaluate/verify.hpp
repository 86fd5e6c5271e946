#pragma once

#include <cmath>

#include "evaluate/comparison.hpp"
#include "evaluate/float16_check.hpp"
#include "evaluate/interface.hpp"
#include "evaluate/photos.hpp"
#include "ir/error_sums.hpp"
#include "ir/model.hpp"
#include "ir/sample_set.hpp"
#include "ir/task_scores.hpp"
#include "ops/planner.hpp"

namespace opfit {

struct VerifyOptions {
  std::vector<std::string> input_files;  // for the main subgraph; without them, generated inputs of several kinds
  Normalization normalization;           // for photos among them
  Tolerance tolerance;
  // For models that are not meant to give the same values: each output needs this ratio in dB instead.
  std::optional<double> min_snr;
  double max_floor_on_generated = INFINITY;  // since a model quantised for real inputs does worse on those
  // In place of the files: real inputs for an entry point of the first model, if there are any.
  std::function<std::optional<SampleSet>(const Model&, const EntryPoint&)> samples;
  InterfaceRules interface;
  bool runs_samples_apart = false;  // the first model takes the second's batch in pieces of its own batch size
  bool keeps_state = true;          // from one input to the next
  bool checks_float16 = false;      // whether the second model is also run in float16, on the real inputs
  ops::RunSettings settings;
  int samples_at_once = 1;  // each on a thread of its own; it makes no difference to the result
  bool fuses_second = false;

  bool has_real_inputs() const { return !input_files.empty() || samples; }
};

struct OutputVerdict {
  size_t subgraph = 0;
  std::string name;
  Difference difference;  // over all the inputs that were tried

  // These are set under VerifyOptions::min_snr.
  std::optional<ErrorSums> error;
  std::string signature;     // its key, if the model has several
  size_t given_samples = 0;  // none if the inputs were generated
  bool counts = true;        // indices do not, beside real values
  double floor = no_snr_floor;

  bool is_too_noisy() const { return counts && floor > no_snr_floor && error && !(error->snr() >= floor); }
};

// As its Difference, or "signal-to-noise ratio 22.1 dB, largest error 0.03".
void append_text(std::string& text, const OutputVerdict& output);

// "22.1 dB", "-inf dB" or "NaN".
std::string decibels_text(double snr);

// The first tensor that both have, by name, and that differs.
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
  std::string failure;             // why the second model could not run where the first did
  std::string interface_change;    // how the second model's signatures, inputs or outputs differ
  std::vector<std::string> notes;  // what limits the result
  std::vector<Array> last_inputs;  // those that showed a difference, if there is one

  bool is_approximate = false;  // compared by signal-to-noise ratios
  TaskScores task;              // of the main subgraph on given inputs, if it is approximate
  // A verdict of its own, on the second model alone. It has no part in agrees().
  std::optional<Float16Verdict> float16;

  bool agrees() const;
};

// Runs every entry point of both models on the same inputs. It is an Error if the first cannot run at all, or if
// its outputs say nothing about the models because they are NaN, constant or saturated.
Verification verify(const Model& expected, const Model& found, const VerifyOptions& options);

}  // namespace opfit

#pragma once

#include <optional>

#include "evaluate/accuracy.hpp"
#include "evaluate/verify.hpp"
#include "report/layers.hpp"
#include "rewrite/pass.hpp"
#include "targets/assessment.hpp"

// What the driver produces. The text, JSON and HTML reports are all made from these.
namespace opfit {

// The process's exit status.
enum class Status : uint8_t { done = 0, bad_input = 1, usage = 2, does_not_fit = 3, results_differ = 4 };

// How an ONNX input became the model that the passes then change.
struct ImportRecord {
  size_t nodes = 0;
  bool has_float64 = false;  // which is computed in float32
  bool has_float16 = false;  // the same
  std::vector<PassRecord> passes;
  std::vector<Warning> warnings;
};

// The rewrites are sorted by subgraph and original node.
struct Transformation : PassLog {
  std::optional<ImportRecord> import;
  size_t operators_before = 0;
  size_t operators_after = 0;
  std::vector<ListedOperator> listed_before;  // on request
  std::vector<ListedOperator> listed_after;
  std::shared_ptr<const targets::Target> target;  // if null, so are the assessments
  std::optional<targets::Assessment> before;
  std::optional<targets::Assessment> after;

  // Measured last, if the results change by more than rounding.
  std::vector<OutputVerdict> accuracy;
  TaskScores task;
  std::string why_unmeasured;
  std::string shortfall;  // how an output misses the floor

  Exactness exactness() const;
  bool changes_results() const { return quantization || exactness() == Exactness::approximate; }
  // One line for each cause, with a count and an example. With `lists_all`, one for each warning.
  std::vector<std::string> warning_lines(bool lists_all = false) const;
  // The rewrites that have an effect.
  std::vector<const Rewrite*> rewrites_with(bool Effects::*effect) const;
};

// What it takes to make the same file again.
struct Provenance {
  std::string version;
  std::vector<std::string> flags;
  std::string isa;
  std::string input_xxh128;
  std::string output_xxh128;  // once it is made
};

// What an earlier run said of an output that is still up to date.
struct EarlierRun {
  std::string figures;  // as in a batch's line
  std::string summary;
  std::string json;
};

struct Conversion {
  std::string input;
  std::string output;
  Status status = Status::done;
  std::string error;       // if the status is bad_input
  size_t input_bytes = 0;  // these two once the output is made
  size_t output_bytes = 0;
  Transformation transformation;
  std::optional<Verification> verification;
  Bytes model;                        // the output, if it has no path
  std::optional<EarlierRun> earlier;  // so nothing was done
  std::optional<Provenance> provenance;
  std::vector<Conversion> parts;  // of a bundle, up to the first that failed
  std::string failed_pass;        // the first after which the outputs differ
};

// How a model fits a target as it is, and how it would after a conversion.
struct Check {
  std::string model;
  Transformation trial;
  // For each original node: the first node made from it that would still not fit after a conversion, if any.
  std::vector<std::optional<size_t>> left_on_host;

  const targets::Assessment& as_is() const { return *trial.before; }
  const targets::Assessment& converted() const { return *trial.after; }
};

// How a model fits each built-in target.
struct Survey {
  struct Row {
    std::string target;
    bool fits = false;
    bool convert_makes_it_fit = false;
    std::string first_obstacle;
  };
  std::string model;
  std::vector<Row> rows;
};

}  // namespace opfit

#pragma once

#include "ir/entry_point.hpp"
#include "ir/sample_set.hpp"
#include "ops/planner.hpp"

// Whether a model still works on a backend that computes floats in half precision.
namespace opfit {

struct Float16Verdict {
  // A layer whose results float32 holds, and float16 does not.
  struct Fault {
    enum class Cause : uint8_t { overflow, infinite_operand, underflow };  // the likeliest to do harm first

    Cause cause = Cause::overflow;
    std::string op;
    std::string tensor;
    float peak = 0;  // of its results in float32
  };

  // The largest of any output: a share of its peak, or for indices the share that differ. Infinite after a NaN.
  double error = 0;
  std::string output;  // that has it
  // The first layer that leaves the range, on a sample whose outputs are wrong. One that later layers undo, as SOFTMAX
  // does an infinite mask, is no fault.
  std::optional<Fault> fault;

  bool holds() const { return !fault; }
};

void append_text(std::string& text, const Float16Verdict& verdict);

// Runs the entry point in float32 and in float16, on each sample in turn.
Float16Verdict check_float16(const Model& model, const EntryPoint& entry, const SampleSet& samples,
                             ops::RunSettings settings);

}  // namespace opfit

#pragma once

#include "evaluate/photos.hpp"
#include "ir/error_sums.hpp"
#include "ir/model.hpp"
#include "ir/sample_set.hpp"
#include "ir/task_scores.hpp"
#include "ops/planner.hpp"

// Where one model loses accuracy against another. All values are real ones, whatever their stored type.
namespace opfit {

struct TensorAccuracy {
  std::string name;
  std::string op;  // that writes it in the second model
  ErrorSums total;
  ErrorSums added;      // against the first model's operator on the second model's inputs
  ErrorSums inherited;  // that against the first model's own result
  size_t clipped = 0;   // of the first model's values, by the second's range
  size_t rows = 0;      // for a classifier's output
  size_t rows_with_same_top = 0;

  double clipped_share() const {
    return static_cast<double>(clipped) / static_cast<double>(std::max<size_t>(total.count, 1));
  }
};

struct Accuracy {
  std::string first;
  std::string second;
  size_t samples = 0;
  std::vector<std::string> notes;
  std::vector<TensorAccuracy> outputs;
  TaskScores task;
  std::vector<TensorAccuracy> layers;  // in the second model's order

  // Each at most five, the worst first.
  std::vector<const TensorAccuracy*> worst_layers() const;
  std::vector<const TensorAccuracy*> clipped_layers() const;
};

struct CompareOptions {
  std::vector<std::string> input_files;          // without them, generated inputs
  std::vector<std::vector<NamedArray>> samples;  // in place of files
  Normalization normalization;
  ops::RunSettings settings;
  std::optional<kernels::Rounding>
      second_rounding;              // without it, float16 in the settings is for the second model alone
  std::optional<SampleSet> opened;  // in place of files and samples
  std::string truth;
};

// For the main subgraphs. Layers are paired by the names of their results.
Accuracy compare_models(const Model& first, const Model& second, const CompareOptions& options);

}  // namespace opfit

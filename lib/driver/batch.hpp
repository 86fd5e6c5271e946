#pragma once

#include <atomic>
#include <functional>

#include "driver/convert.hpp"

namespace opfit {

// One way to convert a model.
struct BatchRecipe {
  ConvertOptions options;
  std::string folder;                   // inside the output folder, if there are several targets
  std::vector<std::string> files_read;  // apart from the models
  std::string resumes;  // a fingerprint of the options, if an output that is up to date is to be left alone
};
using BatchRecipes = std::vector<std::shared_ptr<const BatchRecipe>>;

struct BatchJob {
  std::string input;
  std::string output;
  std::shared_ptr<const BatchRecipe> recipe;
};

// The paths, with each folder or bundle replaced by the models in it.
std::vector<std::string> models_in(const std::vector<std::string>& paths);

// One job for each recipe of each file, and for each model under each folder, whose structure is kept. It is a
// UsageError if there are none, if two would have the same output, or if one's output is another's input.
std::vector<BatchJob> plan_batch(const std::vector<std::string>& inputs, const std::string& folder,
                                 const std::function<BatchRecipes(const std::string& input)>& recipes_for);

// Called for one job at a time, in the order in which they end.
using JobFinished = std::function<void(size_t job, const Conversion&)>;

// A job that fails stops no other. Once `stop` is set, no more are begun.
void run_batch(const std::vector<BatchJob>& jobs, int threads, const std::atomic<bool>& stop,
               const JobFinished& finished);

}  // namespace opfit

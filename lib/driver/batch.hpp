#pragma once

#include <atomic>
#include <functional>

#include "driver/convert.hpp"

namespace opfit {

struct BatchJob {
  std::string input;
  std::string output;
  std::string resumes;  // a fingerprint of the options, if an output that is up to date is to be left alone
};

// The paths, with each folder replaced by the models under it.
std::vector<std::string> models_in(const std::vector<std::string>& paths);

// One job for each file, and for each model under each folder, whose structure is kept. It is an Error if there are
// none, if two would have the same output, or if one's output is another's input.
std::vector<BatchJob> plan_batch(const std::vector<std::string>& inputs, const std::string& folder, FileFormat format);

// Called for one job at a time, in the order in which they end.
using JobFinished = std::function<void(size_t job, const Conversion&)>;

// A job that fails stops no other. Once `stop` is set, no more are begun.
void run_batch(const std::vector<BatchJob>& jobs, const ConvertOptions& options, int threads,
               const std::atomic<bool>& stop, const JobFinished& finished);

}  // namespace opfit

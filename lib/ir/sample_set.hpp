#pragma once

#include <functional>

#include "ir/array.hpp"

namespace opfit {

// Inputs for many runs of a model. Each is made when it is asked for, on any thread.
struct SampleSet {
  size_t count = 0;
  std::function<std::vector<Array>(size_t)> at;  // one array for each input of the model
  std::function<std::string(size_t)> name;       // for messages
  size_t skipped_files = 0;
  std::string warning;
};

// Told how far a long job is, on the thread that started it. It may throw to stop the job.
using Progress = std::function<void(std::string_view stage, size_t done, size_t total)>;

}  // namespace opfit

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
  std::vector<std::string> photos;                     // in order, if the samples are photos
  std::function<std::vector<int64_t>(size_t)> labels;  // the true class of each row of a sample; null if unknown

  std::vector<int64_t> labels_of(size_t sample) const { return labels ? labels(sample) : std::vector<int64_t>(); }

  SampleSet subset(const std::vector<size_t>& positions) const {
    return {.count = positions.size(),
            .at = [positions, all = at](size_t i) { return all(positions[i]); },
            .name = [positions, all = name](size_t i) { return all(positions[i]); },
            .labels = [positions, all = labels](size_t i) { return all ? all(positions[i]) : std::vector<int64_t>(); }};
  }
};

// Told how far a long job is, on the thread that started it. It may throw to stop the job.
using Progress = std::function<void(std::string_view stage, size_t done, size_t total)>;

}  // namespace opfit

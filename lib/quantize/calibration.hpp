#pragma once

#include <cmath>

#include "ops/planner.hpp"
#include "quantize/quantize.hpp"

// Runs models on the calibration samples. No result depends on the number of threads.
namespace opfit::quantizer {

// An interval that always includes zero.
struct Range {
  float low = 0;
  float high = 0;

  float width() const { return high - low; }
  void include(const Range& other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
  Range times(float factor) const { return {low * factor, high * factor}; }
};

struct TensorStatistics {
  std::vector<Range> channels;    // along the last axis, or one for the whole tensor
  bool is_whole = true;           // every value is an integer
  float min_row_peak = INFINITY;  // for the input of SOFTMAX
  float min_positive = INFINITY;  // where a reader needs relative precision

  Range range() const;
};

using Statistics = std::vector<TensorStatistics>;  // by tensor id

// How many entries TensorStatistics::channels has.
size_t channel_count(const Tensor& tensor);

class Calibration {
 public:
  // Every fifth sample is held out, to measure the error on.
  Calibration(const Request& request, SampleSet samples);

  const Request& request() const { return request_; }
  const SampleSet& samples() const { return samples_; }
  const std::vector<size_t>& for_fitting() const { return for_fitting_; }
  size_t held_out() const { return samples_.count - for_fitting_.size(); }
  // The settings for one of the threads.
  ops::RunSettings settings() const;

  // Of the float tensors of the main subgraph, apart from the layers' weights. A NaN is an Error.
  Statistics observe(const Model& model) const;

  // The signal-to-noise ratio of each output in dB, on at most `max_samples` of the held-out samples. For indices, the
  // noise is the share that differ.
  std::vector<double> measure(const Model& reference, const Model& model, size_t max_samples = SIZE_MAX) const;

  void report(std::string_view stage, size_t done, size_t total) const;

 private:
  int threads_for(const Model& model) const;

  const Request& request_;
  SampleSet samples_;
  std::vector<size_t> for_fitting_;
  std::vector<size_t> for_judging_;
};

}  // namespace opfit::quantizer

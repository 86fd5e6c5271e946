#pragma once

#include <cmath>
#include <map>

#include "ops/planner.hpp"
#include "quantize/quantize.hpp"
#include "quantize/samples.hpp"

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

// Float tensors, by id, that are rounded as if they had these types.
using Roundings = std::map<size_t, Type>;

using Runs = std::vector<std::vector<Array>>;  // by sample

class Calibration {
 public:
  Calibration(const Request& request, SampleSet samples, std::vector<Feedback> feedback, bool is_series);

  const Request& request() const { return request_; }
  const SampleSet& samples() const { return samples_; }
  const SampleSplit& split() const { return split_; }
  const std::vector<Feedback>& feedback() const { return feedback_; }
  bool is_series() const { return is_series_; }

  // The settings for one of the threads.
  ops::RunSettings settings() const;

  // Runs the known samples, and shows the main subgraph's float inputs and results, each with the length of its rows.
  using Visitor = std::function<void(const Tensor&, std::span<const float>, Dim row_length, int thread)>;
  void visit_tensors(const Model& model, const Visitor& visit) const;

  // Of the float tensors of the main subgraph, apart from the layers' weights. A NaN is an Error.
  Statistics observe(const Model& model) const;

  // The outputs that do not carry state. A series is streamed: the model gets its own state back.
  Runs run(const Model& model, std::span<const size_t> samples, const Roundings& roundings = {}) const;

  void report(std::string_view stage, size_t done, size_t total) const;

 private:
  const Request& request_;
  SampleSet samples_;
  std::vector<Feedback> feedback_;
  bool is_series_;
  SampleSplit split_;
};

}  // namespace opfit::quantizer

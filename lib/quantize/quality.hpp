#pragma once

#include "ir/task_scores.hpp"
#include "quantize/calibration.hpp"

namespace opfit::quantizer {

// How near a quantised model is to the float one.
struct Quality {
  double mean =
      0;  // these two are the outputs' signal-to-noise ratios in dB. Indices count only if there are no others
  double worst = 0;
  std::optional<double> agreement;  // for a classifier or a detector
};

struct Goal {
  double snr = no_snr_floor;
  std::optional<double> agreement;

  // In dB, and negative if the goal is missed. Disagreements are about in proportion to the noise's amplitude.
  double slack(const Quality& quality) const;
};

// Holds the float model's results for some samples, and compares other models with them.
class QualityMeter {
 public:
  // A NaN among the results is an Error.
  QualityMeter(const Calibration& calibration, const Model& reference, std::vector<size_t> samples);

  Task task() const { return task_; }

  // From now on a classifier's agreement is not counted, but estimated from its errors and from the margins between
  // its classes on these samples too. A count on a few samples says little.
  void add_margins(const Model& reference, std::span<const size_t> samples);

  Quality measure(const Model& model) const;

  // The largest share of an output's power that is noise. An error that all samples have does not count, since
  // refitting removes it.
  double varying_noise(const Model& model, const Roundings& roundings = {}) const;

 private:
  double expected_agreement(const Runs& found) const;

  const Calibration& calibration_;
  std::vector<size_t> samples_;
  Runs expected_;
  std::vector<Array> first_inputs_;
  Task task_ = Task::unknown;
  std::vector<std::vector<float>> margins_;  // by row: of its top class over the next few
};

}  // namespace opfit::quantizer

#pragma once

#include "quantize/recipe.hpp"

namespace opfit::quantizer {

// Builds candidates and measures them, on the samples that are kept for choosing.
class Selection {
 public:
  // `reference` is the model with nothing quantised.
  Selection(const CandidateBuilder& builder, const Calibration& calibration, const Model& reference);

  const CandidateBuilder& builder() const { return builder_; }
  const Calibration& calibration() const { return calibration_; }
  Task task() const { return meter_.task(); }

  // With the ports' types as they will be written.
  Quality measure(const Model& model) const { return measure(model, meter_); }
  Quality measure(const Model& model, const QualityMeter& meter) const;

  Quality measure_nearest(const Recipe& recipe) const { return measure(builder_.make(recipe)); }

  // Clips the state wherever that helps the stream.
  Recipe with_best_state_limit(Recipe recipe) const;

  // With refitted layers, unless that is clearly worse.
  Candidate best_of(const Recipe& recipe) const;

  // The same with the best of several ways to equalise and to set the ranges.
  Candidate with_best_ranges(const Recipe& recipe) const;

  // Refitted on the choosing samples too. Its quality is then an estimate.
  Candidate with_all_samples(Candidate winner) const;

 private:
  const CandidateBuilder& builder_;
  const Calibration& calibration_;
  QualityMeter meter_;
};

}  // namespace opfit::quantizer

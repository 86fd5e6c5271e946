#pragma once

#include "quantize/equalization.hpp"

namespace opfit::quantizer {

// The choices that make one quantised model.
struct Recipe {
  Precisions precisions;
  float equalization = 0;        // its strength
  float range_factor = 1;        // on the observed ranges of int8 activations
  bool has_fine_ranges = false;  // ranges are trimmed as for 16 bits, not for 8
};

// Whether an integer input or output takes its scale from the node, which must then have the mode's precision.
bool sets_port_scale(const Node& node, const Request& request);

// Makes quantised versions of one float model, and measures their error.
class CandidateBuilder {
 public:
  // `calibration` may be null if the mode is not static, and nothing is measured.
  CandidateBuilder(const Model& model, const Request& request, const targets::Destination& destination,
                   const Policy& policy, const Calibration* calibration);

  const Model& model() const { return model_; }
  const Request& request() const { return request_; }
  bool has_target() const { return destination_.has_target(); }
  const Statistics& statistics() const { return statistics_; }
  DType mode_precision() const { return request_.mode == Mode::int16x8 ? DType::INT16 : DType::INT8; }

  // Weights are rounded to nearest.
  Model make(const Recipe& recipe) const;
  // With refitted layers, unless the held-out samples show that to be worse.
  Model make_best(const Recipe& recipe) const;

  // In dB. Outputs that are indices count only if there are no others.
  struct Quality {
    double mean = 0;
    double worst = 0;
  };
  Quality measure(const Model& quantized, size_t max_samples = SIZE_MAX) const;
  void report(std::string_view stage, size_t done, size_t total) const { calibration_->report(stage, done, total); }

  // The nodes of the float model that would not fit the target after lowering, or would get float weights again.
  std::vector<const Node*> unsupported_nodes(const Recipe& recipe) const;

 private:
  void encode(Graph& graph, const Recipe& recipe) const;
  Statistics equalize_for(const Recipe& recipe, Editor& editor) const;

  const Model& model_;
  const Request& request_;
  const targets::Destination& destination_;
  const Policy& policy_;
  const Calibration* calibration_;
  Statistics statistics_;
  bool shares_weights_;  // with another subgraph, which rules out equalising and refitting
};

}  // namespace opfit::quantizer

#pragma once

#include "quantize/clipping.hpp"
#include "quantize/gates.hpp"
#include "quantize/quality.hpp"
#include "quantize/ranges.hpp"
#include "quantize/weight_compression.hpp"

namespace opfit::quantizer {

// The choices that make one quantised model.
struct Recipe {
  Precisions precisions;
  float equalization = 0;  // its strength
  float clipping = 0;      // if not 0, int8 ranges are clipped by their histograms, with this much caution
  float state_limit = INFINITY;
  bool separates_gates = false;
  bool has_fine_ranges = false;  // ranges are trimmed as for 16 bits, not for 8
  bool is_plain = false;         // each range is the minimum and maximum, and weights are rounded to nearest
};

struct Candidate {
  Recipe recipe;
  Model model;
  Quality quality;
  bool is_refitted = false;
};

// Whether an integer input or output takes its scale from the node, which must then have the mode's precision.
bool sets_port_scale(const Node& node, const Request& request);

// What the mode gives a node, unless it needs more.
DType lowest_precision(Mode mode);

// Makes quantised versions of one float model.
class CandidateBuilder {
 public:
  // `reference` has no subgraph quantised. Without a calibration, a static mode gets made-up ranges.
  CandidateBuilder(const Model& model, const Model& reference, const Request& request,
                   const targets::Destination& destination, const Policy& policy, const Calibration* calibration,
                   Ties ties, WeightCompressor& compressor);

  const Model& model() const { return model_; }
  const Request& request() const { return request_; }
  bool has_target() const { return destination_.has_target(); }
  const Statistics& statistics() const { return statistics_; }

  bool separates_any_gate(const Recipe& recipe) const { return !equalized(recipe).heirs.empty(); }

  // The largest magnitude that the model's state reached; 0 if it has none.
  float state_peak() const;

  // Weights are rounded to nearest.
  Model make(const Recipe& recipe) const;

  // The same with refitted layers. Nothing where that cannot be done.
  std::optional<Model> make_refitted(const Recipe& recipe, const std::vector<size_t>& samples) const;

  // The float model's node whose precision a node of the equalised one takes. Null if it has no output.
  const Node* original_of(const Node& node, const Recipe& recipe) const;

  // The nodes of the float model that would not fit the target after lowering, or would get float weights again.
  std::vector<const Node*> unsupported_nodes(const Recipe& recipe) const;

 private:
  struct Equalized {
    std::pair<float, bool> settings;  // the strength, and whether gates are separated
    Model model;
    Statistics statistics;
    Heirs heirs;
    std::vector<Histogram> histograms;  // made when they are first needed
  };

  Equalized& equalized(const Recipe& recipe) const;
  Ranges ranges_for(const Graph& graph, const Recipe& recipe, const Precisions& precisions, DType dtype) const;
  void encode(Graph& graph, const Recipe& recipe) const;

  const Model& model_;
  const Request& request_;
  const targets::Destination& destination_;
  const Policy& policy_;
  const Calibration* calibration_;
  Statistics statistics_;
  Ties ties_;
  WeightCompressor& compressor_;
  bool shares_weights_;  // with another subgraph, which rules out equalising and refitting a static model
  mutable std::optional<Equalized> last_equalized_;
};

}  // namespace opfit::quantizer

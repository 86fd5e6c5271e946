#pragma once

#include <set>

#include "quantize/recipe.hpp"

namespace opfit::quantizer {

inline constexpr std::string_view only_in_float = "the target has it only in float";

// What --quantize auto aims at.
inline constexpr double auto_snr = 20, auto_agreement = 0.95;

// What the graphs of one model share while they are quantised.
struct Job {
  const targets::Destination& destination;
  const Policy& policy;
  std::vector<Warning>& warnings;
  QuantizationRecord record;
  WeightCompressor compressor;
  std::set<size_t> used_pins;
  std::set<Op> float_on_target;
  double macs = 0;
  double low_macs = 0;
};

// Whether the mode has anything to do for the node.
bool is_quantizable(const Node& node, Mode mode);

// Gives the best quantised version of the model's main subgraph, and adds what it did to the job's record. `reference`
// is the model with no subgraph quantised. `calibration` may be null unless the mode is static.
Candidate quantize_graph(Job& job, const Model& model, const Model& reference, const Request& request,
                         const Calibration* calibration, Ties ties);

// The model quantised with made-up ranges, if it has an operator that fits in no precision.
std::optional<Model> unfit_whatever_the_samples(const Job& job, const Model& model, const Request& request);

}  // namespace opfit::quantizer

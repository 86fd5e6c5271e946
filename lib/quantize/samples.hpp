#pragma once

#include "quantize/quantize.hpp"

namespace opfit::quantizer {

// The inputs and outputs that carry state, as positions.
struct Feedback {
  size_t input = 0;
  size_t output = 0;
};
std::vector<Feedback> feedback_of(const Graph& graph, const std::vector<StatePort>& ports);

// The user's samples for the main subgraph. State ports get what the model itself feeds back when it runs the samples
// in order. Samples that are constant, and so say nothing about the model, are an Error.
SampleSet calibration_samples(const Model& model, const std::vector<StatePort>& ports, const Request& request);

// What each sample is for. With too few, none is held out, and the fitting samples choose too.
struct SampleSplit {
  std::vector<size_t> known;     // all that are not held out. They give the ranges, and the winner's weights
  std::vector<size_t> fitting;   // those of them that give the candidates' weights
  std::vector<size_t> choosing;  // the others, which compare the candidates
  std::vector<size_t> held_out;  // give the figures that are reported

  // Of a series, the held-out samples are its last stretch.
  SampleSplit(size_t count, bool is_series);
};

}  // namespace opfit::quantizer

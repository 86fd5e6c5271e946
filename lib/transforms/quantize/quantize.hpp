#pragma once

#include "ir/sample_set.hpp"
#include "transforms/simplify/cleanup.hpp"

namespace opfit::quantizer {

enum class Mode : uint8_t { int8, int16x8, dynamic, float16, int4 };

const std::map<std::string, Mode>& modes_by_name();

// Whether activations are quantised too, which takes calibration data.
inline bool is_static(Mode mode) { return mode == Mode::int8 || mode == Mode::int16x8; }

struct Request {
  Mode mode = Mode::int8;
  // Gives samples for the model's main subgraph. It may be null, unless the mode is static or there is a `min_snr`.
  std::function<SampleSet(const Model&)> open_samples;
  std::optional<double> min_snr;  // in dB, for every output
  bool has_float_outputs = true;  // if not, a later pass gives them an integer type
  // With a target: fits the model to it, and gives the Origin::node of each operator that still does not fit.
  std::function<std::vector<size_t>(Model&)> misfits;
  ops::RunSettings settings;  // its threads share the samples
  Progress progress;
};

// Expands compressed weights, and brings operators into the forms that quantise best. Results change only by rounding.
rewrite::Pass prepare(Mode mode);

rewrite::Pass quantize(Request request);

// Those that only `prepare` uses.
const rewrite::Patterns& preparing_patterns();

}  // namespace opfit::quantizer

#pragma once

#include "ir/entry_point.hpp"
#include "ir/error_sums.hpp"
#include "ir/sample_set.hpp"
#include "ops/planner.hpp"
#include "targets/destination.hpp"

namespace opfit::quantizer {

enum class Mode : uint8_t { int8, int16x8, dynamic, float16, int4, automatic };

const std::map<std::string, Mode>& modes_by_name();

// Whether activations are quantised too, which takes calibration data.
inline bool is_static(Mode mode) { return mode == Mode::int8 || mode == Mode::int16x8 || mode == Mode::automatic; }

// From --precision. The pattern has the shell's wildcards, and matches a node's output or its operator.
struct Pin {
  std::string pattern;
  DType precision = DType::FLOAT32;
};

struct Request {
  Mode mode = Mode::int8;
  // Gives samples for an entry point. It may be null, unless the mode is static.
  std::function<SampleSet(const EntryPoint&)> open_samples;
  std::optional<double> min_snr;    // in place of the default floor
  std::optional<DType> input_type;  // these two as set_port_types() will make them
  std::optional<DType> output_type;
  bool allows_blocks = true;  // if not, int4 becomes dynamic
  std::optional<double> min_agreement;
  std::vector<Pin> pins;  // the last that matches counts
  bool is_per_tensor = false;
  bool must_fit = false;      // so a misfit ends the work early
  ops::RunSettings settings;  // its threads share the samples
  Progress progress;

  double snr_floor() const { return min_snr.value_or(default_snr_floor); }
  bool has_integer_inputs() const { return input_type.value_or(DType::FLOAT32) != DType::FLOAT32; }
  bool has_integer_outputs() const { return output_type.value_or(DType::FLOAT32) != DType::FLOAT32; }
};

// Those of the samples that choose nothing, or all of them if there are too few. A model with state takes a series.
SampleSet held_out_samples(const SampleSet& samples, bool is_series);

// Replaces the model with the best quantised version of it. A node that `destination` has only in float stays float.
void quantize(PassContext& context, Request request, const targets::Destination& destination);

}  // namespace opfit::quantizer

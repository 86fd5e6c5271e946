#pragma once

#include "ir/model.hpp"

namespace opfit {

// Kinds of generated input. Each shows its own class of mistakes.
enum class Sample : uint8_t {
  random,
  negative,  // catches padding with zeros
  ties,      // catches the wrong maximum among equals
  extremes,  // the ends of an integer type; for floats, zeros of both signs and magnitudes of 1e-30 and 1e30
  large,     // as `extremes`, with floats small enough to be squared
  mild,      // positive floats and zero indices, for models that can take nothing else
  smooth,    // waves and edges, like an image or a sound, in [-1, 1]
  pixels,    // the same in [0, 255]
  unit,      // the same in [0, 1]
  faint,     // the same near zero, for models that saturate
  strong,    // the same in [-16, 16]
  ids,       // chosen rows for inputs that index a table
};
void append_text(std::string& text, Sample sample);

// The sizes to give dynamic dimensions.
enum class Stretch : uint8_t { none, even, odd };

// With 2 for a dynamic batch and 32 for other dynamic dimensions, or 3 and 33.
Shape stretched_shape(const Tensor& input, Stretch stretch = Stretch::even);

struct SampleRequest {
  Sample kind = Sample::random;
  Stretch stretch = Stretch::none;
  uint64_t seed = 0;
  std::span<const int64_t> ids;  // for Sample::ids
};

// The same request always gives the same values. Inputs that index a table stay within it.
std::vector<Array> sample_inputs(const Model& model, const Graph& graph, const SampleRequest& request = {});

}  // namespace opfit

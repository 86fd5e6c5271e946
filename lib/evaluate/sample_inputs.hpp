#pragma once

#include "ir/graph.hpp"

namespace opfit {

// Kinds of made-up input. Each provokes its own mistakes.
enum class Sample : uint8_t {
  random,
  negative,  // catches padding with zeros
  ties,      // catches the wrong maximum among equals
  extremes,  // the ends of an integer type; for floats, zeros of both signs and magnitudes of 1e-30 and 1e30
  large,     // as `extremes`, with floats small enough to be squared
  mild,      // positive floats and zero indices, for models that can take nothing else
};

void append_text(std::string& text, Sample sample);

// With 2 for a dynamic batch, and 32 for other dynamic dimensions.
Shape stretched_shape(const Tensor& input);

// Seeded, so always the same. Inputs that serve as indices stay within their tables.
std::vector<Array> sample_inputs(const Graph& graph, Sample sample, bool stretch = false);

}  // namespace opfit

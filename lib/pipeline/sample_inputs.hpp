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

// Seeded, so always the same. Inputs that serve as indices stay within their tables. With `stretch`, a dynamic
// batch is 2 and other dynamic dimensions are 32.
std::vector<Array> sample_inputs(const Graph& graph, Sample sample, bool stretch = false);

}  // namespace opfit

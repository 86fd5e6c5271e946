#pragma once

#include "quantize/calibration.hpp"
#include "quantize/operators.hpp"

namespace opfit::quantizer {

using Ranges = std::vector<Range>;  // by tensor id

// A tensor that is read in both types has a range for each.
struct RangesByType {
  Ranges int8;
  Ranges int16;

  const Range& of(const Tensor& x, DType dtype) const { return (dtype == DType::INT16 ? int16 : int8)[x.id()]; }
};

// Tensors, by id, that hold one value at different times: the two ends of a variable, a loop or a state port.
struct Ties {
  std::vector<std::pair<size_t, size_t>> pairs;
  float limit = INFINITY;  // on that value. Some cells of an LSTM count without end, and would take the whole range
};

// What was seen of each tensor, without the part that its readers cannot tell apart at that many bits.
Ranges needed_ranges(const Graph& graph, const Statistics& statistics, int bits, const Ties& ties = {});

// Widens the ranges of tensors that an operator needs at one scale, so that they need no requantising.
Ranges shared_ranges(const Graph& graph, const Precisions& precisions, Ranges ranges, const Ties& ties = {});

// Asymmetric for int8, and symmetric for int16.
Quantization quantization_for(const Range& range, DType dtype);

}  // namespace opfit::quantizer

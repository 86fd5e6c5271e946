#pragma once

#include <vector>

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// Each output channel's scale, in the forms that the vector kernels read.
class RequantizationTable {
 public:
  // A slot is a lane of the packed weights. One that is not set gives the zero point.
  RequantizationTable(const ConvolutionSpec& spec, size_t slots);

  void set(size_t slot, double scale);

  // Fills in the job's scaling and clamp, from that slot on.
  void describe(size_t slot, ConvolutionJob& job) const;

 private:
  void set_estimate(size_t slot, double scale, double nudge);

  RequantizeJob common_;
  Clamp clamp_;
  AlignedVector<float> slopes_;
  AlignedVector<float> intercepts_[2];
  std::vector<int32_t> mantissas_;
  std::vector<int32_t> shifts_;
  std::vector<double> scales_;
};

// Subtracting this from an 8-bit element brings it into the range of int8.
inline int32_t signed_offset(Element element) { return element == Element::uint8 ? 128 : 0; }

}  // namespace opfit::kernels

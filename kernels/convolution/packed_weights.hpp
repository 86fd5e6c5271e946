#pragma once

#include <vector>

#include "kernels/convolution/blocking.hpp"
#include "kernels/cpu/aligned_buffer.hpp"

namespace opfit::kernels {

// A convolution's weights, bias and multipliers as a vector kernel reads them. Output channels come in slices, each
// padded to whole vectors.
class PackedWeights {
 public:
  PackedWeights(const ConvolutionSpec& spec, const Microkernel& kernel, const Blocking& blocking, size_t lanes,
                size_t slice_channels);

  void pack(const void* weights, const void* bias);

  // Fills in what the job needs for a slice's channels, from the given panel on.
  void describe(size_t slice, size_t panel, ConvolutionJob& job) const;

 private:
  size_t slot_of(size_t channel) const { return channel / slice_channels_ * slice_slots_ + channel % slice_channels_; }
  void prepare_requantization();

  template <class Packed, class Source>
  int64_t pack_channel(size_t slot, const Source* weights, size_t pitch, int32_t offset);
  template <class Packed, class Source>
  void pack_quantized(const Source* weights, const int32_t* bias);

  ConvolutionSpec spec_;
  Microkernel kernel_;
  size_t lanes_;
  size_t runs_;
  size_t run_length_;
  size_t slice_channels_;
  size_t slice_slots_;
  size_t slots_;
  size_t panel_pitch_;
  int32_t unsubtracted_zero_point_ = 0;  // A weight zero point too large to fold in; it gets its own panel.
  AlignedBuffer panels_;
  AlignedBuffer bias_;
  Scaling scaling_ = Scaling::right_shift;
  std::vector<int32_t> mantissas_;
  std::vector<int32_t> shifts_;
  std::vector<double> scales_;
};

}  // namespace opfit::kernels

#pragma once

#include <optional>

#include "kernels/convolution/requantization.hpp"
#include "kernels/cpu/aligned_buffer.hpp"

namespace opfit::kernels {

// How a kernel reads a channel's weights: `runs` stretches of `run_length`. Channels come in slices, each padded to
// whole vectors.
struct PanelLayout {
  size_t runs;
  size_t run_length;
  size_t slice_channels;
};

struct Panels {
  size_t bytes;
  AlignedBuffer weights;
  AlignedBuffer bias;
  bool is_final = false;
  std::optional<AlignedVector<float>> balance;  // A Balance's three arrays, or empty if the weights do not suit.
};

// A convolution's weights, bias and multipliers as a vector kernel reads them.
class PackedWeights {
 public:
  PackedWeights(const ConvolutionSpec& spec, const ConvolutionKernels& vector, const Microkernel& kernel,
                PanelLayout layout);

  void pack(const void* weights, const void* bias);

  // After `pack`. Kernels that share the panels find them balanced too.
  void try_to_balance();
  bool is_balanced() const { return panels_->balance && !panels_->balance->empty(); }

  // Fills in what the job needs for a slice's channels, from the given panel on.
  void describe(size_t slice, size_t panel, ConvolutionJob& job) const;

 private:
  // Calls f(first channel, its slot, channels) for each panel.
  template <class F>
  void for_each_panel(const F& f) const;

  Balance balance_from(size_t slot) const;
  void interleave(const void* rows, size_t count, size_t slot);
  void pack_floats(const float* weights, const float* bias);
  template <class Packed, class Source>
  int64_t convert_channel(const Source* weights, int32_t offset, Packed* row) const;
  const void* by_channel(const void* weights, size_t channel, size_t count);
  template <class Packed, class Source>
  void pack_quantized(const Source* weights, const int32_t* bias);

  ConvolutionSpec spec_;
  const ConvolutionKernels& vector_;
  Microkernel kernel_;
  PanelLayout layout_;
  size_t width_;       // Channels in a panel.
  size_t row_length_;  // One channel's weights, with each run padded to the kernel's depth.
  size_t slice_slots_;
  size_t slots_;
  size_t panel_pitch_;
  int32_t unsubtracted_zero_point_ = 0;  // A weight zero point too large to fold in; it gets its own panel.
  std::shared_ptr<Panels> panels_;
  AlignedBuffer rows_;  // One panel's weights, converted but not yet interleaved.
  std::vector<std::byte> transposed_;
  std::optional<RequantizationTable> requantization_;
};

}  // namespace opfit::kernels

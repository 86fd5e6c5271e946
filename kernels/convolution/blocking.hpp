#pragma once

#include <vector>

#include "kernels/convolution/interface.hpp"
#include "kernels/convolution/vector_kernels.hpp"

namespace opfit::kernels {

constexpr size_t size_of(Operand operand) {
  return operand == Operand::float32 ? 4 : operand == Operand::int16 ? 2 : 1;
}

// A rectangle of one image's output pixels, and the input channels that are read for it.
struct Block {
  size_t image;
  size_t row;
  size_t rows;
  size_t column;
  size_t columns;
  size_t channel;
  size_t channels;
};

// Cuts a convolution's output into blocks whose input fits the cache, and stages that input: copies it to scratch
// memory with its padding written out and its elements converted. A kernel then finds each tap (filter position) by
// adding two offsets, the pixel's and the tap's, and needs no border checks. Unpadded float input is read in place.
class Blocking {
 public:
  // A block reads at most `channels` channels. `depthwise` kernels read one tap at a time, in whole vectors.
  Blocking(const ConvolutionSpec& spec, const Microkernel& kernel, size_t channels, bool depthwise);

  // The window. A pointwise convolution's is reshaped to one tall image.
  const Window& window() const { return window_; }
  size_t max_rows() const { return y_.block; }
  size_t max_columns() const { return x_.block; }
  size_t row_unit() const { return pointwise_ ? strip_pixels : 1; }  // Blocks do best with a multiple of this.
  size_t scratch_bytes() const;
  size_t output_offset(const Block& block) const { return output_.offset(block.image, block.row, block.column); }

  // A window is `runs()` stretches of `run_length()` consecutive elements.
  size_t runs() const { return run_offsets_.size(); }
  size_t run_length() const { return run_length_; }

  // Returns what kernels should read for the block.
  const void* stage(const Block& block, const void* input, void* scratch) const;

  // Fills in the job's pixels and runs.
  void describe(const Block& block, ConvolutionJob& job) const;

 private:
  // Normally the whole input range under the block is staged. If a stride or dilation would leave much of it unread,
  // the axis is `gathered`: only each window's taps are staged, so the gaps cost no memory.
  struct Axis {
    size_t block = 1;
    bool gathered = false;
    size_t output_step = 1;
    size_t tap_step = 1;

    Axis() = default;
    Axis(const WindowAxis& axis, size_t outputs, bool in_place);
    size_t extent(const WindowAxis& axis, size_t outputs) const;
    int64_t source(const WindowAxis& axis, size_t first_output, size_t position) const;
  };

  struct Offsets {
    std::vector<size_t> input;
    std::vector<size_t> output;
  };

  void choose_block(bool depthwise);
  Offsets offsets_for(size_t columns) const;
  void stage_rectangle(const Block& block, const std::byte* image, std::byte* to) const;
  void stage_row(const Block& block, const std::byte* row, std::byte* to) const;
  void copy(const Block& block, const std::byte* from, size_t step, size_t pixels, std::byte* to) const;
  void pad(size_t pixels, std::byte* to) const;

  Window window_;
  Pitches output_;
  Microkernel kernel_;
  size_t element_size_;
  size_t input_channels_;
  size_t copies_;  // Of each staged element: a depthwise kernel reads one for each of its outputs.
  bool pointwise_;
  bool in_place_;
  uint8_t flip_;
  Axis y_;
  Axis x_;
  size_t pixel_pitch_;
  size_t row_pitch_;
  size_t run_length_;
  std::vector<size_t> run_offsets_;
  Offsets whole_;
  Offsets rightmost_;               // For the narrower blocks at the right edge.
  std::vector<std::byte> padding_;  // One staged row of padding.
};

}  // namespace opfit::kernels

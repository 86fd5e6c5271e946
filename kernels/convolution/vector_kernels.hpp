// The jobs and entry points of the vector convolution kernels. Plain data only; see cpu/dispatch.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/convolution/window.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/quantization/element.hpp"
#include "kernels/quantization/fixed_point.hpp"

namespace opfit::kernels {

// Copies `count` pieces of `length` elements, converting each element to what a kernel multiplies.
struct StageJob {
  const void* from;
  void* to;
  size_t length;
  size_t count;
  size_t from_pitch;  // In elements.
  size_t to_pitch;
  uint8_t flip;       // XORed into 8-bit elements.
  size_t copies = 1;  // Repeats of each element, fewer than a vector. Above 1 only for depthwise kernels.
};

enum class Scaling : uint8_t {
  right_shift,  // Every multiplier is under one half, as nearly always.
  any_shift,
  floating_point,
  none,  // The output is the 32-bit sums.
};

// The arrays start at the job's first channel and are padded to whole vectors.
struct RequantizeJob {
  Scaling scaling;
  Rounding rounding;
  const int32_t* mantissas;
  const int32_t* shifts;
  const double* scales;
  int32_t zero_point;  // This and the job's clamp are in the range of int8...
  uint8_t flip;        // ...and XORing this into a result gives the output's type.
};

// Some channels of a block of output pixels. Offsets and sizes count elements.
struct ConvolutionJob {
  const void* input;
  void* output;
  size_t pixels;
  size_t columns;                // The pixels are rows of this many.
  const size_t* input_offsets;   // For each pixel: the corner of its window...
  const size_t* output_offsets;  // ...and its first result.

  // A window is `runs` stretches of consecutive inputs. For depthwise kernels each tap is a run.
  const size_t* run_offsets;
  size_t runs;
  size_t run_length;  // A multiple of the kernel's depth.

  // For depthwise kernels: the window's width if its taps are neighbouring pixels, or else 0, and its step in pixels.
  size_t adjacent_taps;
  size_t column_step;
  size_t pixel_pitch;

  // A panel holds the weights of one vector of channels, as [product / depth][lane][product % depth].
  size_t channels;
  const void* panels;
  size_t panel_pitch;
  const void* zero_point_panel;  // If not null, its sum is subtracted from every channel's.
  const void* bias;
  Clamp clamp;
  RequantizeJob requantize;
};

// One row of a float depthwise convolution whose window is 3 x 3 or 5 x 5. Along the row its stride is 1, or else 2
// with no dilation.
struct DirectDepthwiseJob {
  const float* rows[5];  // The input under each row of the window, or null for padding.
  float* output;
  WindowAxis x;
  int64_t columns;
  size_t channels;      // At least one vector of them. The last vector overlaps the one before.
  const float* panels;  // For each vector: its taps, then its bias.
  const float* zeros;   // A pixel of padding.
  Clamp clamp;
};

enum class Operand : uint8_t { float32, int16, int8, uint8 };

struct Microkernel {
  Operand input;  // 8-bit inputs are staged as 0..255, or as -128..127 if this is int8.
  Operand weight;
  size_t depth;  // Products that one instruction adds to a lane.
  void (*stage)(const StageJob&);
  void (*run)(const ConvolutionJob&);
};

// Matrix kernels take pixels in strips of this many, a multiple of every tile's height.
inline constexpr size_t strip_pixels = 24;

// Depthwise kernels take many channels in slices of this many, which keeps a block in the first-level cache.
inline constexpr size_t depthwise_slice = 32;

struct ConvolutionKernels {
  size_t lanes;  // Of 32 bits.
  void (*direct_depthwise)(const DirectDepthwiseJob&);
  Microkernel gemm_float;
  Microkernel gemm_bytes;
  Microkernel depthwise_float;  // Both depthwise kernels read whole vectors of the staged input.
  Microkernel depthwise_bytes;
};

// Null for `scalar`. The CPU must be able to run `isa`.
const ConvolutionKernels* convolution_kernels(Isa isa);

}  // namespace opfit::kernels

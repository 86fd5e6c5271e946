// The jobs and entry points of the vector convolution kernels. Plain data only; see cpu/dispatch.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/convolution/window.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/movement/vector_kernels.hpp"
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
  fixed_point,
  floating_point,
  none,  // The output is the 32-bit sums.
};

// A result is first estimated in floats, as (sum * slope + intercept) / 2^16, rounded down. The intercept includes the
// error bound, so the estimate is right unless its fraction is below twice that. Then the exact steps are taken.
inline constexpr int estimate_fraction_bits = 16;
inline constexpr int estimate_error = 6;  // Six roundings, each of at most one unit while the result is in range.

// The arrays start at the job's first channel and are padded to whole vectors.
struct RequantizeJob {
  Scaling scaling;
  Rounding rounding;
  const float* slopes;
  const float* intercepts[2];  // For sums from zero up, and for negative ones. They may be the same.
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
  const void* bias;              // If null, float sums are stored as they are.
  Clamp clamp;
  RequantizeJob requantize;

  uint8_t* windows;  // For AMX: scratch memory for the windows of `amx_strip` pixels.
};

inline constexpr size_t amx_strip = 64;
inline constexpr size_t amx_depth =
    64;  // AMX takes this many products at once, and reads past a panel to make them up.

// The spare line takes the zeros that follow a window, and an odd number of lines spreads windows over the cache's
// sets.
static constexpr size_t amx_window_pitch(size_t depth) {
  return ((depth + 2 * amx_depth - 1) / amx_depth | 1) * amx_depth;
}

// The dot product instruction adds four bytes, so a depthwise convolution can take four rows of its window at once.
inline constexpr size_t dot_rows = 4;

// Makes a 32-bit value of the rows' bytes at each position.
struct InterleaveJob {
  const uint8_t* rows[dot_rows];
  size_t length;  // At least a vector.
  uint8_t flip;
  int32_t* to;
};

// Outputs that fill a vector of bytes. They may run on from one pixel into the next.
struct DotStretch {
  size_t channel;    // Of the first output. The job's channels go on past the last with the first ones again.
  size_t pixel;      // The offset of its pixel in the row.
  size_t inputs[4];  // For each vector of sums.
};

// One or two rows of output. In `layer`, the input is interleaved, each run is one dot product, and the weights are
// [run][output row][channel][dot_rows], `panel_pitch` channels apart.
struct DotDepthwiseJob {
  ConvolutionJob layer;
  const DotStretch* stretches;
  size_t count;
  size_t second_row;  // Its offset in the output, or 0 for none.
};

// Winograd's F(4 x 4, 3 x 3) interpolates at zero, at infinity, and at plus and minus these two points, which lose
// fewer digits than 1 and 2.
inline constexpr float winograd_points[2] = {0.625F, 1.5F};
inline constexpr int64_t winograd_outputs = 4;  // Along a side of a tile.
inline constexpr int64_t winograd_inputs = 6;

// Some tiles of an image, in row order, and their transforms, which are [x][y][tile][channel].
struct WinogradTiles {
  int64_t height;
  int64_t width;
  size_t pixel_pitch;
  size_t channels;
  int64_t top;  // The padding.
  int64_t left;
  size_t across;  // Tiles in a row.
  size_t first;
  size_t count;
  void* transformed;
  size_t plane_pitch;
  size_t tile_pitch;
};

// 8-bit layers use F(2 x 2, 3 x 3), which is exact in integers.
inline constexpr int64_t byte_winograd_outputs = 2;
inline constexpr int64_t byte_winograd_inputs = 4;

// Where channels do not fill the last vector, it overlaps the one before. So there must be a whole vector of them, of
// int16 for `byte_input`. Only `byte_output` takes any number.
struct WinogradKernels {
  float (*max_magnitude)(const float*, size_t count);  // NaN if there is one
  void (*input)(const WinogradTiles&, const float* image);
  void (*output)(const WinogradTiles&, const float* bias, Clamp, float* image);
  void (*byte_input)(const WinogradTiles&, const uint8_t* image, uint8_t flip, int16_t zero_point);
  void (*byte_output)(const WinogradTiles&, const ConvolutionJob& results);
};

// Of some floats and zero, leaving out NaN.
struct FloatRange {
  float least;
  float most;
};

// Rounds to int8 as DynamicQuantization::quantize rounds its groups of eight.
struct RoundingJob {
  const float* from;
  int8_t* to;
  size_t count;  // Whole vectors of bytes.
  float inverse;
  int32_t zero_point;
  int32_t min_byte;
};

// Turns one pixel's sums over a dynamically quantised input into float results.
struct RescaleJob {
  const int32_t* sums;
  const int32_t* unit_sums;  // Of an input of ones.
  const float* weight_scales;
  const float* bias;
  float* output;  // May be `sums`.
  size_t channels;
  int32_t zero_point;
  float early_scale;  // Multiplies the weights' scale.
  float late_scale;   // Multiplies the scaled sum.
  Clamp clamp;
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

inline constexpr size_t blockwise_panels = 2;
inline constexpr size_t block_unit = 32;     // Blocks hold a multiple of this many inputs.
inline constexpr int32_t nibble_offset = 8;  // Added to int4 weights, since x86 multiplies unsigned by signed bytes.
inline constexpr float float16_rebias = 0x1p112F;  // Between a float16 and the float32 that has its exponent's bits.

// Some rows of a matrix product whose weights have a scale for each block, for `blockwise_panels` vectors of channels.
struct BlockwiseJob {
  const int8_t* input;
  const int32_t* starts;     // For each block of each row: what undoes `nibble_offset`.
  const float* zero_points;  // This and `scales` are the input's, for each row.
  const float* scales;
  size_t rows;
  size_t blocks;
  size_t block;
  // For each block: its weights as [input / 4][lane][input % 4], and a vector of float16 scales. The first panel has
  // the low half of each byte and of each pair of scales. Then each panel's results for an input of ones.
  const std::byte* weights;
  const float* bias;
  float* output;
  size_t output_pitch;
  size_t channels;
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

// Matrix kernels take pixels in strips of about this many, a multiple of every tile's height.
inline constexpr size_t strip_pixels = 24;

// Depthwise kernels take many channels in slices of this many, which keeps a block in the first-level cache.
inline constexpr size_t depthwise_slice = 32;

struct ConvolutionKernels {
  size_t lanes;  // Of 32 bits.
  const MovementKernels* movement;
  const ConvolutionKernels* narrower;  // If not null, the same float arithmetic on half as many lanes.
  void (*direct_depthwise)(const DirectDepthwiseJob&);
  Microkernel gemm_float;
  Microkernel gemm_bytes;
  Microkernel depthwise_float;  // Both depthwise kernels read whole vectors of the staged input.
  Microkernel depthwise_bytes;
  void (*interleave)(const InterleaveJob&);  // These two are null without a dot product of four bytes.
  void (*dot_depthwise)(const DotDepthwiseJob&);
  WinogradKernels winograd;
  void (*gemm_blockwise)(const BlockwiseJob&);
  FloatRange (*find_range)(const float*, size_t count);
  void (*round_to_bytes)(const RoundingJob&);
  void (*rescale_sums)(const RescaleJob&);
  void (*gemm_amx)(const ConvolutionJob&);  // Null without AMX. Takes the operands of `gemm_bytes`.
};

// Null for `scalar`. The CPU must be able to run `isa`.
const ConvolutionKernels* convolution_kernels(Isa isa);

}  // namespace opfit::kernels

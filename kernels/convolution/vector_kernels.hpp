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

// A result is first estimated in floats, as (sum * slope + intercept) / 2^16, rounded down. While the result is in
// range, the roundings add up to less than 3.25 units. The intercept is raised by a little more, so the estimate is
// right unless its fraction is below `tie_margin`. Then the exact steps are taken.
inline constexpr int estimate_fraction_bits = 16;
inline constexpr double estimate_error = 3.5;
inline constexpr int32_t tie_margin = 8;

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

// Winograd's inner product adds inputs to weights, so both must be of one size. A balanced weight, times the scales of
// its input and of its channel, is the true one. The scales are powers of two, or zero.
struct Balance {
  float* input_scales;  // One for each product in a sum.
  float* channel_scales;
  float* weight_terms;  // For each channel: the sum of the products of its paired weights.
};

// Packed float weights, to be balanced in place.
struct BalanceJob {
  float* panels;
  size_t count;
  size_t panel_pitch;
  size_t depth;
  Balance balance;
  float* scratch;  // One panel of zeros.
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
  size_t run_length;  // For 8 bits, a multiple of the kernel's depth.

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

  Balance balance;   // If the weights have one.
  uint8_t* windows;  // Scratch memory for the windows of a strip, for AMX and for balanced weights.
};

inline constexpr size_t amx_strip = 64;
inline constexpr size_t amx_depth =
    64;  // AMX takes this many products at once, and reads past a panel to make them up.

// The spare line takes the zeros that follow a window, and an odd number of lines spreads windows over the cache's
// sets.
static constexpr size_t amx_window_pitch(size_t depth) {
  return ((depth + 2 * amx_depth - 1) / amx_depth | 1) * amx_depth;
}

// The dot product instruction adds four bytes, so a depthwise convolution can take four taps at once.
inline constexpr size_t dot_taps = 4;
inline constexpr size_t max_dot_side = 9;   // Of the window.
inline constexpr size_t max_dot_rows = 24;  // In a job.

// A vector of bytes in each row of the output. It may run on from one pixel into the next. Its weights, bias and slots
// are in the order that `interleave` gives.
struct DotStretch {
  size_t output;  // In the row.
  size_t slot;
  // The bias, then [dot product][filter][byte][dot_taps]. They are zero where a tap is in the padding at a side.
  const int32_t* weights;
  int64_t inputs[max_dot_side];  // For each column of the window. The vector may reach past either end of its row.
};

// Some rows of output. `layer` has the output and its scaling.
struct DotDepthwiseJob {
  ConvolutionJob layer;
  const DotStretch* stretches;
  size_t count;
  size_t length;  // Of a stretch. Less than a vector only if a pixel is.
  size_t height;  // Of the window.
  size_t width;
  size_t filters;
  // With 1 or 2, the window is 3 x 3, and each dot product takes a row of it. Otherwise they take the taps in turn.
  size_t shared_step;
  const std::byte* const* inputs;  // Each output row's window starts `shared_step` further on, or else `height`.
  uint8_t flip;
  size_t rows;
  size_t row_pitch;  // Of the output.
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

static constexpr size_t direct_rows_at_once(size_t size, size_t registers) { return size == 3 ? registers / 8 : 2; }

// Some rows of a float depthwise convolution whose window is 3 x 3 or 5 x 5. Along a row its stride is 1, or else 2
// with no dilation.
struct DirectDepthwiseJob {
  const float* rows[9];  // The input under each row of the windows, which start `x.stride` apart.
  float* output;
  size_t count;  // Of rows, up to `direct_rows_at_once`.
  size_t row_pitch;
  WindowAxis x;
  int64_t columns;
  size_t channels;      // At least one vector of them. The last vector overlaps the one before.
  const float* panels;  // For each vector: its taps, then its bias.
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
  size_t depth;  // Products that one instruction adds to a channel.
  void (*stage)(const StageJob&);
  void (*run)(const ConvolutionJob&);
  size_t lanes_per_channel = 1;
};

inline constexpr size_t max_paired_panels = 3;

// Matrix kernels take pixels in strips of about this many, a multiple of every tile's height.
inline constexpr size_t strip_pixels = 24;

inline constexpr size_t tallest_tile = 8;
inline constexpr size_t longest_strip = 4 * strip_pixels;

// In floats. Three vectors of zeros follow a window, and an odd number of lines spreads windows over the cache's sets.
static constexpr size_t balanced_window_pitch(size_t depth) { return ((depth / 16 + 4) | 1) * 16; }

// Depthwise kernels take many channels in slices of this many, which keeps a block in the first-level cache.
inline constexpr size_t depthwise_slice = 32;

struct ConvolutionKernels {
  size_t lanes;  // Of 32 bits.
  size_t registers;
  const MovementKernels* movement;
  const ConvolutionKernels* narrower;  // If not null, the same float arithmetic on half as many lanes.
  void (*direct_depthwise)(const DirectDepthwiseJob&);
  Microkernel gemm_float;
  Microkernel gemm_bytes;
  Microkernel paired_float;  // These two have two lanes for each channel. Only the widest vectors have them.
  Microkernel paired_bytes;
  Microkernel depthwise_float;  // Both depthwise kernels read whole vectors of the staged input.
  Microkernel depthwise_bytes;
  void (*dot_depthwise)(const DotDepthwiseJob&);  // Null without a dot product of four bytes.
  // These three are only for the widest vectors. The first is false, and changes nothing, if the weights do not suit.
  bool (*balance_weights)(const BalanceJob&);
  void (*gemm_inner_products)(const ConvolutionJob&);
  void (*gemm_balanced)(const ConvolutionJob&);  // Rounds as `gemm_float` does.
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

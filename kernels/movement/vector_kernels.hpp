// The jobs and entry points of the vector movement kernels. Plain data only; see cpu/dispatch.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/isa.hpp"
#include "kernels/quantization/element.hpp"

namespace opfit::kernels {

// Strides are in bytes.
struct CopyAxis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Two axes of a copy, with `unit` bytes for each element.
struct PlaneJob {
  CopyAxis rows;
  CopyAxis columns;
  int64_t unit;
  const std::byte* from;
  std::byte* to;
};

// Where an output row or column lies among those of the input.
struct ResizeSource {
  size_t lower;
  size_t upper;
  float fraction;  // The interpolation weight of `upper`.
};

inline constexpr int resize_fraction_bits = 10;  // For int8 and int16.

// 8-bit results are gathered as 32-bit values, about this many at a time, before they are narrowed.
inline constexpr size_t resize_batch = 2048;

// Each of a job's three buffers ends in this many spare values, so that the last pixel can be whole vectors too.
inline constexpr size_t resize_slack = 16;

// One row of output.
struct ResizeJob {
  Element element;
  const void* top;
  const void* bottom;
  float down;  // The interpolation weight of `bottom`.
  size_t input_columns;
  size_t channels;
  const ResizeSource* sources;
  size_t columns;
  void* output;
  void* scratch;  // 32-bit values: two rows of input, and a batch and a pixel of output.
};

struct MovementKernels {
  // Units of 1, 2 or 4 bytes, contiguous along `rows` in the source and along `columns` in the destination.
  void (*transpose)(const PlaneJob&);
  // Units of 1, 2, 4 or 8 bytes, repeated along `columns`, which is contiguous in the destination.
  void (*fill)(const PlaneJob&);
  // Any unit, but meant for those that are too short to be worth a call of memcpy.
  void (*copy_runs)(const PlaneJob&);
  void (*resize_nearest)(const ResizeJob&, size_t pixel_bytes);  // Needs no scratch.
  void (*resize_bilinear)(const ResizeJob&);                     // Not for int16.
};

// Null for `scalar`. The CPU must be able to run `isa`.
const MovementKernels* movement_kernels(Isa isa);

}  // namespace opfit::kernels

#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

// A loop of known length, which the compiler turns into a few vector instructions.
template <size_t Length, class From, class To>
OPFIT_INLINE void convert(const From* __restrict from, To* __restrict to, uint8_t flip) {
  if constexpr (sizeof(From) == sizeof(float)) {
    store(to, load<Vector<float, Length>>(from));
  } else if constexpr (sizeof(To) == sizeof(float) && Length >= lanes) {
    OPFIT_UNROLL
    for (size_t i = 0; i < Length; i += lanes)
      store(to + i, __builtin_convertvector(widen_bytes(from + i) ^ flip, F32));
  } else {
#pragma GCC unroll 1
    for (size_t i = 0; i < Length; ++i) to[i] = static_cast<To>(static_cast<uint8_t>(from[i] ^ flip));
  }
}

// Works in the longest chunks that fit a piece; the last chunk overlaps the one before.
template <class From, class To, size_t Chunk = OPFIT_VECTOR_BYTES / sizeof(From)>
void stage(const StageJob& job) {
  if constexpr (Chunk > 1) {
    if (job.length < Chunk) return stage<From, To, Chunk / 2>(job);
  }
  if (job.length == 0) return;
  const auto [source, target, length, count, from_pitch, to_pitch, flip, copies] = job;
  for (size_t piece = 0; piece < count; ++piece) {
    const From* from = static_cast<const From*>(source) + piece * from_pitch;
    To* to = static_cast<To*>(target) + piece * to_pitch;
    const size_t last = length - Chunk;
    for (size_t i = 0; i < last; i += Chunk) convert<Chunk>(from + i, to + i, flip);
    convert<Chunk>(from + last, to + last, flip);
  }
}

// Writes whole vectors, and the next element overwrites the surplus lanes.
template <class From>
void stage_copies(const StageJob& job) {
  const auto [source, target, length, count, from_pitch, to_pitch, flip, copies] = job;
  for (size_t piece = 0; piece < count; ++piece) {
    const From* from = static_cast<const From*>(source) + piece * from_pitch;
    float* to = static_cast<float*>(target) + piece * to_pitch;
    for (size_t i = 0; i < length; ++i) {
      float value;
      convert<1>(from + i, &value, flip);
      store(to + i * copies, splat<F32>(value));
    }
  }
}

template <class From>
void stage_as_floats(const StageJob& job) {
  if (job.copies > 1) return stage_copies<From>(job);
  stage<From, float>(job);
}

}  // namespace

void stage_floats(const StageJob& job) { stage_as_floats<float>(job); }
void stage_bytes_for_gemm(const StageJob& job) { stage<uint8_t, ByteDot::Input>(job); }
void stage_bytes_as_floats(const StageJob& job) { stage_as_floats<uint8_t>(job); }

}  // namespace opfit::kernels::OPFIT_ISA

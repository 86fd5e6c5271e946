// 8-bit depthwise convolution on the dot product instruction. It walks down the image, one stretch at a time.
#include <type_traits>

#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/requantize.hpp"

#if defined(OPFIT_BYTE_DOT)

namespace opfit::kernels::OPFIT_ISA {
namespace {

using Quad = I32[quad];

// Stores a stretch's results, row after row.
template <Finish Kind>
class StretchOutput {
 public:
  OPFIT_INLINE StretchOutput(const DotDepthwiseJob& job, const DotStretch& stretch, Quad* doubtful)
      : job_(job),
        stretch_(stretch),
        estimator_(job.layer.requantize, stretch.slot),
        range_(job.layer),
        next_(static_cast<Result*>(job.layer.output) + stretch.output),
        pitch_(job.row_pitch),
        length_(job.length),
        doubtful_(doubtful) {}

  OPFIT_INLINE void write(size_t row, const Quad& sums) {
    if constexpr (Kind == Finish::raw) {
      write_sums(sums);
    } else {
      const Quad estimates{estimator_(sums[0], 0), estimator_(sums[1], 1), estimator_(sums[2], 2),
                           estimator_(sums[3], 3)};
      if (is_near_tie(estimates)) [[unlikely]] {
        OPFIT_UNROLL
        for (size_t i = 0; i < quad; ++i) doubtful_[row][i] = sums[i];
        doubtful_rows_ |= 1U << row;
      }
      store_first(next_, range_(whole_parts_of_interleaved(estimates)), length_);
    }
    next_ += pitch_;
  }

  // Rows near a tie wait until now, since a call would cost the weights their registers.
  OPFIT_INLINE void finish() const {
    if (doubtful_rows_ != 0) [[unlikely]]
      mend(job_, stretch_, doubtful_, doubtful_rows_);
  }

 private:
  using Result = std::conditional_t<Kind == Finish::raw, int32_t, int8_t>;

  OPFIT_INLINE void write_sums(const Quad& sums) const {
    using Four = Vector<int32_t, 4>;
    Four interleaved[quad][lanes / 4], ordered[lanes];
    __builtin_memcpy(interleaved, sums, sizeof sums);
    for (size_t i = 0; i < lanes; ++i) ordered[i] = interleaved[i % quad][i / quad];
    if (length_ == sizeof(I8)) {
      __builtin_memcpy(next_, ordered, sizeof ordered);
    } else {
      copy_short<sizeof ordered>(next_, ordered, length_ * sizeof(int32_t));
    }
  }

  [[gnu::noinline]] static void mend(const DotDepthwiseJob& job, const DotStretch& stretch, const Quad* sums,
                                     uint32_t rows) {
    for (; rows != 0; rows &= rows - 1) {
      const size_t row = __builtin_ctz(rows);
      Quad exact;
      for (size_t i = 0; i < quad; ++i)
        exact[i] = scale_exactly(sums[row][i], job.layer.requantize, stretch.slot + i * lanes);
      store_first(static_cast<int8_t*>(job.layer.output) + row * job.row_pitch + stretch.output,
                  ByteRange(job.layer)(whole_parts_of_interleaved(exact)), job.length);
    }
  }

  const DotDepthwiseJob& job_;
  const DotStretch& stretch_;
  Estimator<Kind> estimator_;
  ByteRange range_;
  Result* next_;
  size_t pitch_;
  size_t length_;
  Quad* doubtful_;
  uint32_t doubtful_rows_ = 0;
};

OPFIT_INLINE I32 add_taps(I32 sum, I32 taps, I32 weights) {
  using Bytes = decltype(ByteDot::weights(nullptr));
  return ByteDot::add(sum, as<Bytes>(taps), as<Bytes>(weights));
}

// Each row of input is interleaved once, and added to the sums of every window that covers it.
template <size_t Step, size_t Filters, class Output>
OPFIT_INLINE void walk_3x3(const DotDepthwiseJob& job, const DotStretch& stretch, Output& output) {
  const int32_t* const bias = stretch.weights;
  const auto weight = [bias](size_t y, size_t filter, size_t i)
                          OPFIT_LAMBDA { return load<I32>(bias + ((1 + y * Filters + filter) * quad + i) * lanes); };
  Quad weights[3], taps, started, half_done, done;
  OPFIT_UNROLL
  for (size_t i = 0; i < 3 * quad; ++i) weights[i / quad][i % quad] = weight(i / quad, 0, i % quad);
  const std::byte* const* next = job.inputs;
  const int64_t left = stretch.inputs[0], middle = stretch.inputs[1], right = stretch.inputs[2];
  const I8 flip = splat<I8>(static_cast<int8_t>(job.flip));
  const auto read_row = [&]() OPFIT_LAMBDA {
    const std::byte* const row = *next++;
    const I8 last = load<I8>(row + right) ^ flip;
    interleave(load<I8>(row + left) ^ flip, load<I8>(row + middle) ^ flip, last, last, taps);
  };
  const auto add = [&](Quad& to, const auto& from, size_t y) OPFIT_LAMBDA {
    OPFIT_UNROLL
    for (size_t i = 0; i < quad; ++i) {
      to[i] = add_taps(load<I32>(reinterpret_cast<const int32_t*>(from) + i * lanes), taps[i], weights[y][i]);
      if constexpr (Filters == 2) to[i] = add_taps(to[i], taps[i], weight(y, 1, i));
    }
  };
  read_row();
  add(started, bias, 0);
  if constexpr (Step == 1) {
    read_row();
    add(half_done, started, 1);
    add(started, bias, 0);
  }
  // A row's results are scaled while the next is read, so that neither waits for its operands.
  const auto next_row = [&](const auto& meanwhile) OPFIT_LAMBDA {
    if constexpr (Step == 2) {
      read_row();
      add(half_done, started, 1);
    }
    read_row();
    meanwhile();
    add(done, half_done, 2);
    if constexpr (Step == 1) add(half_done, started, 1);
    add(started, bias, 0);
  };
  next_row([] {});
  const size_t last = job.rows - 1;
  for (size_t row = 0; row < last; ++row) next_row([&]() OPFIT_LAMBDA { output.write(row, done); });
  output.write(last, done);
}

template <size_t Filters, class Output>
OPFIT_INLINE void walk_any_window(const DotDepthwiseJob& job, const DotStretch& stretch, Output& output) {
  const size_t height = job.height, width = job.width;
  const I8 flip = splat<I8>(static_cast<int8_t>(job.flip));
  // The last dot product's spare taps repeat the first ones, with weights of zero.
  size_t tap_rows[max_dot_side * max_dot_side + dot_taps];
  int64_t tap_offsets[max_dot_side * max_dot_side + dot_taps];
  size_t count = 0;
  for (size_t y = 0, x = 0; count < height * width || count % dot_taps != 0; ++count) {
    tap_rows[count] = y;
    tap_offsets[count] = stretch.inputs[x];
    if (++x == width) x = 0;
    if (x == 0 && ++y == height) y = 0;
  }
  for (size_t row = 0, rows = job.rows; row < rows; ++row) {
    const std::byte* const* const inputs = job.inputs + row * height;
    const auto tap = [&](size_t i) OPFIT_LAMBDA { return load<I8>(inputs[tap_rows[i]] + tap_offsets[i]) ^ flip; };
    const int32_t* weights = stretch.weights;
    Quad sums, taps;
    OPFIT_UNROLL
    for (size_t i = 0; i < quad; ++i, weights += lanes) sums[i] = load<I32>(weights);
    for (size_t first = 0; first < count; first += dot_taps) {
      interleave(tap(first), tap(first + 1), tap(first + 2), tap(first + 3), taps);
      OPFIT_UNROLL
      for (size_t i = 0; i < Filters * quad; ++i, weights += lanes)
        sums[i % quad] = add_taps(sums[i % quad], taps[i % quad], load<I32>(weights));
    }
    output.write(row, sums);
  }
}

template <size_t Step, size_t Filters, Finish Kind>
[[gnu::noinline]] void walk_stretches(const DotDepthwiseJob& job) {
  Quad doubtful[max_dot_rows];
  for (const DotStretch *stretch = job.stretches, *end = stretch + job.count; stretch != end; ++stretch) {
    StretchOutput<Kind> output(job, *stretch, doubtful);
    if constexpr (Step == 0) {
      walk_any_window<Filters>(job, *stretch, output);
    } else {
      walk_3x3<Step, Filters>(job, *stretch, output);
    }
    output.finish();
  }
}

template <size_t Step, size_t Filters>
void walk_with_filters(const DotDepthwiseJob& job) {
  const Finish finish = finish_of(job.layer.requantize);
  if (finish == Finish::scaled) return walk_stretches<Step, Filters, Finish::scaled>(job);
  if (finish == Finish::raw) return walk_stretches<Step, Filters, Finish::raw>(job);
  walk_stretches<Step, Filters, Finish::scaled_by_sign>(job);
}

template <size_t Step>
void walk_with_step(const DotDepthwiseJob& job) {
  job.filters == 1 ? walk_with_filters<Step, 1>(job) : walk_with_filters<Step, 2>(job);
}

}  // namespace

void dot_depthwise(const DotDepthwiseJob& job) {
  if (job.shared_step == 0) return walk_with_step<0>(job);
  job.shared_step == 1 ? walk_with_step<1>(job) : walk_with_step<2>(job);
}

}  // namespace opfit::kernels::OPFIT_ISA

#endif

// The last step of an 8-bit convolution: from sums to stored results.
#pragma once

#include <utility>

#include "kernels/convolution/vector/requantize.hpp"

namespace opfit::kernels::OPFIT_ISA {

// Finishes `Panels` neighbouring vectors of channels, for one pixel after another.
template <size_t Panels>
class ByteOutput {
 public:
  static constexpr size_t pixels = quad / Panels;

  OPFIT_INLINE ByteOutput(const ConvolutionJob& job, size_t channel)
      : job_(job),
        range_(job),
        output_(static_cast<int8_t*>(job.output) + channel),
        channel_(channel),
        count_(min(job.channels - channel, width)),
        finish_(finish_of(job.requantize)) {}

  // `sums` are [pixel][panel], and include the bias. They may stay in registers.
  template <size_t Count>
  OPFIT_INLINE void write(const I32 (&sums)[Count], const size_t* offsets) const {
    static_assert(Count % Panels == 0);
    if (finish_ == Finish::scaled) return scale<Finish::scaled>(sums, offsets);
    if (finish_ == Finish::raw) return write_sums(sums, offsets);
    scale<Finish::scaled_by_sign>(sums, offsets);
  }

 private:
  static constexpr size_t width = Panels * lanes;
  using Piece = Vector<int8_t, width>;

  struct Doubtful {
    I32 sum;
    size_t index;
  };

  template <size_t Pixel, size_t... Lane>
  OPFIT_INLINE static Piece piece_of(I8 bytes, std::index_sequence<Lane...> /*lanes*/) {
    const I32 words = as<I32>(bytes);
    return as<Piece>(Vector<int32_t, width / 4>(__builtin_shufflevector(words, words, (Pixel * width / 4 + Lane)...)));
  }

  template <size_t... Pixel>
  OPFIT_INLINE void put(I8 bytes, const size_t* offsets, size_t count, std::index_sequence<Pixel...> /*pixels*/) const {
    const Piece pieces[] = {piece_of<Pixel>(bytes, std::make_index_sequence<width / 4>())...};
    if (count_ == width) [[likely]] {
      OPFIT_UNROLL
      for (size_t i = 0; i < count; ++i) store(output_ + offsets[i], pieces[i]);
    } else {
      OPFIT_UNROLL
      for (size_t i = 0; i < count; ++i) store_first(output_ + offsets[i], pieces[i], count_);
    }
  }

  // Sums near a tie are put by, since a call would cost the others their registers.
  template <Finish Kind, size_t Count>
  OPFIT_INLINE void scale(const I32 (&sums)[Count], const size_t* offsets) const {
    const Estimator<Kind> estimator(job_.requantize, channel_);
    Doubtful doubtful[Count];
    Doubtful* end = doubtful;
    OPFIT_UNROLL
    for (size_t first = 0; first < Count; first += quad) {
      const size_t count = min(quad, Count - first);
      I32 estimates[quad];
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i)
        estimates[i] = i < count ? estimator(sums[first + i], i % Panels) : estimates[0];
      if (is_near_tie(estimates)) [[unlikely]] {
        OPFIT_UNROLL
        for (size_t i = first; i < first + count; ++i) *end++ = {sums[i], i};
        asm("" : "+r"(end));  // Or GCC prepares each value that it could take, on the usual path.
      }
      put(range_(whole_parts(estimates)), offsets + first / Panels, count / Panels, std::make_index_sequence<pixels>());
    }
    while (end != doubtful) [[unlikely]] mend(job_, channel_, *--end, offsets);
  }

  // Static, so that the caller's members can stay in registers.
  [[gnu::noinline]] static void mend(const ConvolutionJob& job, size_t channel, const Doubtful& doubtful,
                                     const size_t* offsets) {
    const size_t first = channel + doubtful.index % Panels * lanes;
    const I32 exact = scale_exactly(doubtful.sum, job.requantize, first);
    store_first(static_cast<int8_t*>(job.output) + offsets[doubtful.index / Panels] + first,
                ByteRange(job)(whole_parts({exact, exact, exact, exact})), min(job.channels - first, lanes));
  }

  template <size_t Count>
  OPFIT_INLINE void write_sums(const I32 (&sums)[Count], const size_t* offsets) const {
    int32_t* const output = static_cast<int32_t*>(job_.output) + channel_;
    OPFIT_UNROLL
    for (size_t i = 0; i < Count; ++i) {
      const size_t first = i % Panels * lanes;
      store_first(output + offsets[i / Panels] + first, sums[i],
                  (first + lanes < width ? lanes : count_ - first) * sizeof(int32_t));
    }
  }

  const ConvolutionJob& job_;
  ByteRange range_;
  int8_t* output_;
  size_t channel_;
  size_t count_;  // Of channels.
  Finish finish_;
};

}  // namespace opfit::kernels::OPFIT_ISA

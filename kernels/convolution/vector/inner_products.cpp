// The float matrix product by Winograd's inner product: a b + c d = (a + d)(c + b) - a c - b d. The last two terms are
// summed once for each pixel and each channel. So two products take one multiply-add and two additions, and a CPU with
// adders beside its multipliers does three products in the time of two.
#include "kernels/convolution/vector/balance.hpp"
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/float_output.hpp"
#include "kernels/convolution/vector/tiles.hpp"
#include "kernels/cpu/vector/rows.hpp"

#if OPFIT_VECTOR_BYTES == 64
namespace opfit::kernels::OPFIT_ISA {
namespace {

// GCC would move the sums between registers, and put the two kinds of step in an order that leaves the adders idle.
OPFIT_INLINE void accumulate(F32& sum, F32 a, F32 b) {
#if defined(OPFIT_EMULATED)
  sum = multiply_add(a, b, sum);
#else
  asm volatile("vfmadd231ps %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
#endif
}

// The addresses of eight evenly spaced rows, in four registers. With one for each, GCC runs out and borrows vector
// ones.
class EightRows {
 public:
  OPFIT_INLINE EightRows(const float* first, size_t pitch)
      : halves_{first, first + 4 * pitch}, step_(pitch * sizeof(float)), three_steps_(3 * step_) {}

  OPFIT_INLINE F32 at(size_t row, size_t i) const {
    const char* const address =
        reinterpret_cast<const char*>(halves_[row / 4] + i) + (row % 4 == 3 ? three_steps_ : row % 4 * step_);
    return in_register(splat<F32>(load<float>(address)));
  }

  OPFIT_INLINE void advance(size_t count) {
    halves_[0] += count;
    halves_[1] += count;
    asm("" : "+r"(halves_[0]), "+r"(halves_[1]), "+r"(step_), "+r"(three_steps_));
  }

 private:
  const float* halves_[2];
  size_t step_;
  size_t three_steps_;
};

class BalancedStrip {
 public:
  // `rows` may be more than the strip has, to fill a tile.
  BalancedStrip(const Strip& strip, size_t rows)
      : strip_(strip),
        job_(strip.job),
        rows_(rows),
        depth_(job_.runs * job_.run_length),
        pitch_(balanced_window_pitch(depth_)),
        windows_(reinterpret_cast<float*>(job_.windows)) {
    for (size_t row = 0; row < rows_; ++row) scales_[row] = gather(row);
  }

  void multiply_plainly(size_t first, size_t rows) const {
    size_t input_offsets[longest_strip];
    for (size_t i = 0; i < rows; ++i) input_offsets[i] = (first + i) * pitch_;
    const size_t start = 0;
    ConvolutionJob plain = job_;
    plain.input = windows_;
    plain.pixels = rows;
    plain.input_offsets = input_offsets;
    plain.output_offsets = strip_.output_offsets + first;
    plain.run_offsets = &start;
    plain.runs = 1;
    plain.run_length = depth_;
    plain.bias = nullptr;
    gemm_float(plain);
    for (size_t i = 0; i < rows; ++i) {
      float* __restrict const output = static_cast<float*>(job_.output) + plain.output_offsets[i];
      for (size_t c = 0; c < plain.channels; ++c)
        output[c] = clamp(output[c] * plain.balance.channel_scales[c] + static_cast<const float*>(job_.bias)[c],
                          plain.clamp.min, plain.clamp.max);
    }
  }

  // A window of zeros, or with an infinity or a NaN, cannot be balanced. Its results are then replaced.
  void multiply_in_pairs() {
    for (size_t row = 0; row < rows_; ++row) normalize(row);
    const size_t tiles = (strip_.pixels + tallest_tile - 1) / tallest_tile;
    if (!strip_.streams) {
      cover<0>(tiles);
    } else {
      tiles >= 2 * triple ? cover<1>(tiles) : cover<2>(tiles);
    }
    for (size_t row = 0; row < strip_.pixels; ++row)
      if (scales_[row] == 0) multiply_plainly(row, 1);
  }

 private:
  // Copies a window, times the inputs' scales. Returns the sum of its squares.
  float gather(size_t row) const {
    const size_t length = job_.run_length;
    const float* scales = job_.balance.input_scales;
    float* to = windows_ + row * pitch_;
    F32 squares[2]{};
    for (size_t run = 0; run < job_.runs; ++run, to += length, scales += length) {
      const float* const from =
          static_cast<const float*>(job_.input) + strip_.input_offsets[row] + job_.run_offsets[run];
      const auto copy = [&](size_t i, F32& sum) OPFIT_LAMBDA {
        const F32 x = load<F32>(from + i) * load<F32>(scales + i);
        store(to + i, x);
        sum = multiply_add(x, x, sum);
      };
      size_t i = 0;
      for (; i + 2 * lanes <= length; i += 2 * lanes) {
        copy(i, squares[0]);
        copy(i + lanes, squares[1]);
      }
      for (; i < length; i += lanes) copy(min(i, length - lanes), squares[0]);  // Counting some twice does no harm.
    }
    for (size_t i = 0; i < triple; ++i) store(to + i * lanes, F32{});
    return fold_lanes(squares[0] + squares[1], sum_of);
  }

  // Gives a window a length of about 1, as the channels' weights have.
  void normalize(size_t row) {
    const float squares = scales_[row];
    scales_[row] = terms_[row] = 0;
    if (!(squares > least_squares && squares < most_squares)) return;
    scales_[row] = rough_root<int32_t>(squares);
    constexpr I32 lane{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const F32 inverse = splat<F32>(1 / scales_[row]);
    float* const window = windows_ + row * pitch_;
    F32 terms[triple]{};
    for (size_t first = 0, depth = depth_; first < depth; first += triple * lanes) {
      OPFIT_UNROLL
      for (size_t i = 0; i < triple; ++i) {
        float* const at = window + first + i * lanes;
        const F32 x = load<F32>(at) * inverse;
        terms[i] = multiply_add(x, load<F32>(at + 1), terms[i]);
        store(at, x);
      }
    }
    F32 paired{};
    OPFIT_UNROLL
    for (int32_t i = 0; i < int32_t{triple}; ++i)
      paired += (lane + i * int32_t{lanes}) % int32_t{triple} == 0 ? terms[i] : F32{};
    terms_[row] = fold_lanes(paired, sum_of) * inverse[0];
  }

  // Each step of a tile fetches `Fetches` lines of the weights that come next. The loop has no room for more than it
  // needs.
  template <size_t Fetches>
  void cover(size_t tiles) const {
    size_t channel = 0;
    for (; channel + lanes < job_.channels; channel += 2 * lanes) run<2, Fetches>(channel, tiles);
    if (channel < job_.channels) run<1, 0>(channel, tiles);
  }

  template <size_t Panels, size_t Fetches>
  [[gnu::noinline]] void run(size_t channel, size_t tiles) const {
    constexpr size_t lower = tallest_tile - 1;
    const size_t pixels = strip_.pixels,
                 step = (Panels * triple * sizeof(F32) - 1) / (tiles * max<size_t>(Fetches, 1)) + 1;
    const auto* ahead = static_cast<const char*>(panel_of<FloatDot>(job_, channel + Panels * lanes));
    const size_t share = (depth_ + triple - 1) / triple * Fetches * step;
    size_t row = 0;
    for (size_t tall = lower * tiles; tall < pixels; ++tall, row += tallest_tile, ahead += share)
      tile<tallest_tile, Panels, Fetches>(row, channel, ahead, step);
    for (; row < pixels; row += lower, ahead += share)
      tile<lower, Panels, Fetches>(min(row, max(pixels, lower) - lower), channel, ahead, step);
  }

  template <size_t Rows, size_t Panels, size_t Fetches>
  OPFIT_INLINE void tile(size_t first, size_t channel, const char* ahead, size_t step) const {
    EightRows inputs(windows_ + first * pitch_, pitch_);
    F32 sums[Panels][Rows];
    OPFIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p)
        sums[p][r] = -terms_[first + r] - load<F32>(job_.balance.weight_terms + channel + p * lanes);
    }
    const float* weights[Panels];
    OPFIT_UNROLL
    for (size_t p = 0; p < Panels; ++p)
      weights[p] = static_cast<const float*>(panel_of<FloatDot>(job_, channel + p * lanes));
    for (size_t k = 0, end = depth_; k < end; k += triple, inputs.advance(triple)) {
      F32 w[triple][Panels];
      OPFIT_UNROLL
      for (size_t i = 0; i < triple * Panels; ++i)
        w[i / Panels][i % Panels] = in_register(load<F32>(weights[i % Panels] + (k + i / Panels) * lanes));
      for (size_t i = 0; i < Fetches; ++i) __builtin_prefetch(ahead + i * step, 0, 2);
      ahead += Fetches * step;
      constexpr size_t lag = 4;  // In rows: a sum takes its third product once its pair has been added.
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows + lag; ++r) {
        if (r < Rows) {
          const F32 a = inputs.at(r, 0), c = inputs.at(r, 1);
          OPFIT_UNROLL
          for (size_t p = 0; p < Panels; ++p) accumulate(sums[p][r], a + w[1][p], c + w[0][p]);
        }
        if (r >= lag) {
          const F32 x = inputs.at(r - lag, 2);
          OPFIT_UNROLL
          for (size_t p = 0; p < Panels; ++p) accumulate(sums[p][r - lag], x, w[2][p]);
        }
      }
    }
    const FloatOutput output(job_);
    OPFIT_UNROLL
    for (size_t p = 0; p < Panels; ++p) {
      const F32 scale = load<F32>(job_.balance.channel_scales + channel + p * lanes);
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) sums[p][r] = sums[p][r] * scale * scales_[first + r];
      output.write(sums[p], strip_.output_offsets + first, channel + p * lanes);
    }
  }

  const Strip& strip_;
  const ConvolutionJob& job_;
  size_t rows_;
  size_t depth_;
  size_t pitch_;
  float* windows_;
  float scales_[longest_strip];  // For each window: what its results are multiplied by, or zero.
  float terms_[longest_strip];   // The sum of the products of its paired inputs.
};

}  // namespace

void gemm_inner_products(const ConvolutionJob& job) {
  for_each_strip<FloatDot>(
      job, [](const Strip& strip) { BalancedStrip(strip, max(strip.pixels, tallest_tile)).multiply_in_pairs(); });
}

void gemm_balanced(const ConvolutionJob& job) {
  for_each_strip<FloatDot>(
      job, [](const Strip& strip) { BalancedStrip(strip, strip.pixels).multiply_plainly(0, strip.pixels); });
}

}  // namespace opfit::kernels::OPFIT_ISA
#endif

// 8-bit convolution as a matrix product on Intel's AMX, whose registers each hold 16 rows of 64 bytes.
#include "kernels/convolution/vector/byte_sums.hpp"
#include "kernels/convolution/vector/entries.hpp"

#if defined(OPFIT_AMX)
namespace opfit::kernels::OPFIT_ISA {
namespace {

constexpr size_t amx_rows = 16;
static_assert(amx_strip <= longest_strip && amx_strip % (2 * amx_rows) == 0);

struct alignas(64) AmxConfiguration {
  uint8_t palette[16];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};

constexpr AmxConfiguration whole_registers{{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

// Registers 0 to 3 hold the sums of two groups of pixels by two panels, 4 and 5 the inputs, and 6 and 7 the weights.
class AmxTiles {
 public:
  explicit AmxTiles(const Strip& strip)
      : strip_(strip), depth_(strip.job.runs * strip.job.run_length), pitch_(amx_window_pitch(depth_)) {
    gather_windows();
    if (!strip.job.zero_point_panel) return;
    static constexpr int32_t zeros[lanes]{};
    add_up<1, 1>(static_cast<const int8_t*>(strip.job.zero_point_panel), zeros, sums_.values);
    sums_.keep_as_excess(strip.pixels);
  }

  template <size_t Height, size_t Panels, bool Streams>
  void run(size_t channel) {
    constexpr size_t width = Panels > 1 ? 2 : 1;
    for (size_t panel = 0; panel < Panels; panel += width) {
      const size_t first = channel + panel * lanes;
      add_up<width, Panels>(static_cast<const int8_t*>(panel_of<ByteDot>(strip_.job, first)),
                            static_cast<const int32_t*>(strip_.job.bias) + first, sums_.values + panel);
    }
    sums_.write<Panels>(strip_, channel);
  }

 private:
  // A register loads evenly spaced rows. The zeros after a window cancel whatever follows a panel's weights.
  void gather_windows() const {
    const ConvolutionJob job = strip_.job;
    for (size_t pixel = 0; pixel < strip_.pixels; ++pixel) {
      const uint8_t* const corner = static_cast<const uint8_t*>(job.input) + strip_.input_offsets[pixel];
      uint8_t* to = job.windows + pixel * pitch_;
      for (size_t run = 0; run < job.runs; ++run, to += job.run_length) {
        const uint8_t* const from = corner + job.run_offsets[run];
        for (size_t i = 0; i < job.run_length; i += sizeof(I8)) store(to + i, in_register(load<I8>(from + i)));
      }
      store(to, I8{});
    }
    asm volatile("" ::: "memory");  // GCC 12 does not know that a tile load reads memory.
  }

  template <size_t Width, size_t Panels>
  void add_up(const int8_t* weights, const int32_t* bias, I32* sums) const {
    size_t row = 0;
    for (; row + amx_rows < strip_.pixels; row += 2 * amx_rows)
      multiply_tile<true, Width == 2>(row, weights, bias, sums + row * Panels, Panels);
    if (row < strip_.pixels) multiply_tile<false, Width == 2>(row, weights, bias, sums + row * Panels, Panels);
  }

  // Rows past the strip's last pixel are computed from leftovers, and never used.
  template <bool IsTall, bool IsWide>
  void multiply_tile(size_t row, const int8_t* weights, const int32_t* bias, I32* sums, size_t panels) const {
    const size_t pitch = pitch_, depth = depth_, panel_pitch = strip_.job.panel_pitch;
    const uint8_t* const inputs = strip_.job.windows + row * pitch;
    _tile_loadd(0, bias, 0);
    if (IsWide) _tile_loadd(1, bias + lanes, 0);
    if (IsTall) _tile_loadd(2, bias, 0);
    if (IsTall && IsWide) _tile_loadd(3, bias + lanes, 0);
    for (size_t i = 0; i < depth; i += amx_depth) {
      _tile_loadd(4, inputs + i, pitch);
      _tile_loadd(6, weights + i * lanes, sizeof(I8));
      _tile_dpbusd(0, 4, 6);
      if (IsWide) _tile_loadd(7, weights + i * lanes + panel_pitch, sizeof(I8));
      if (IsWide) _tile_dpbusd(1, 4, 7);
      if (IsTall) _tile_loadd(5, inputs + i + amx_rows * pitch, pitch);
      if (IsTall) _tile_dpbusd(2, 5, 6);
      if (IsTall && IsWide) _tile_dpbusd(3, 5, 7);
    }
    const size_t row_bytes = panels * sizeof(I32);
    _tile_stored(0, sums, row_bytes);
    if (IsWide) _tile_stored(1, sums + 1, row_bytes);
    if (IsTall) _tile_stored(2, sums + amx_rows * panels, row_bytes);
    if (IsTall && IsWide) _tile_stored(3, sums + amx_rows * panels + 1, row_bytes);
  }

  Strip strip_;
  size_t depth_;
  size_t pitch_;
  ByteSums sums_;
};

}  // namespace

void gemm_amx(const ConvolutionJob& job) {
  _tile_loadconfig(&whole_registers);
  size_t first = 0;
  for (size_t pixels = 0; first + tallest_tile <= job.pixels; first += pixels) {
    pixels = min(job.pixels - first, amx_strip);
    AmxTiles tiles({job, pixels, job.input_offsets + first, job.output_offsets + first, false});
    cover<widest_tile, false>(tiles, false, 0, job.channels);
  }
  _tile_release();

  ConvolutionJob rest = job;  // Too few pixels to be worth a register.
  rest.pixels -= first;
  rest.input_offsets += first;
  rest.output_offsets += first;
  gemm_bytes(rest);
}

}  // namespace opfit::kernels::OPFIT_ISA
#endif

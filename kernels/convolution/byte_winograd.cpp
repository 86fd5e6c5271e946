#include "kernels/convolution/byte_winograd.hpp"

#include <algorithm>
#include <array>

#include "kernels/convolution/requantization.hpp"
#include "kernels/convolution/tile_range.hpp"

namespace opfit::kernels {
namespace {

class ByteWinograd final : public Convolution {
 public:
  ByteWinograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector)
      : spec_(spec),
        vector_(vector),
        depth_(round_up(spec.input_channels, vector.gemm_bytes.depth)),
        input_pitch_(round_up(spec.input_channels, 2 * vector.lanes)),
        slots_(round_up(spec.output_channels, vector.lanes)),
        panel_pitch_((depth_ + vector.gemm_bytes.depth) * vector.lanes),
        tiles_(tiles_in_an_image(spec, byte_winograd_outputs)),
        max_tiles_(std::min(tiles_, (depth_ * slots_ > 64 * 64 ? 2 : 1) * strip_pixels)),
        // Odd numbers of cache lines, so that the planes do not share cache sets.
        input_plane_(round_up(max_tiles_ * input_pitch_, 32) | 32),
        sum_plane_(round_up(max_tiles_ * slots_, 16) | 16),
        panels_(positions * slots_ / vector.lanes * panel_pitch_),
        bias_(slots_),
        zeros_(slots_),
        requantization_(spec, slots_) {
    for (size_t i = 0; i < spec.output_channels && !spec.raw_sums; ++i)
      requantization_.set(i, spec.requantization.scale(i));
    for (size_t tile = 0; tile < max_tiles_; ++tile) {
      input_offsets_.push_back(tile * input_pitch_);
      sum_offsets_.push_back(tile * slots_);
    }
  }

  void set_weights(const void* weights, const void* bias) override {
    const size_t lanes = vector_.lanes, unit = vector_.gemm_bytes.depth, plane = panels_.size() / positions;
    const int32_t zero = spec_.requantization.weight_zero_point + flip();
    for (size_t channel = 0; channel < spec_.output_channels; ++channel) {
      bias_[channel] = bias ? static_cast<const int32_t*>(bias)[channel] : 0;
      for (size_t input = 0; input < spec_.input_channels; ++input) {
        const auto tap = [&](size_t y, size_t x) {
          const size_t index = spec_.weight_index(channel, (y * filter_side + x) * spec_.input_channels + input);
          return (static_cast<const uint8_t*>(weights)[index] ^ flip()) - zero;
        };
        const auto row = [&](size_t y) { return doubled_transform(tap(y, 0), tap(y, 1), tap(y, 2)); };
        const std::array rows{row(0), row(1), row(2)};
        size_t at = channel / lanes * panel_pitch_ + (input / unit * lanes + channel % lanes) * unit + input % unit;
        for (size_t x = 0; x < byte_winograd_inputs; ++x) {
          for (const int32_t value : doubled_transform(rows[0][x], rows[1][x], rows[2][x])) {
            panels_[at] = static_cast<int16_t>(value);
            at += plane;
          }
        }
      }
    }
  }

  std::string_view name() const override { return "winograd"; }

  size_t scratch_bytes() const override {
    return positions * (input_plane_ * sizeof(int16_t) + sum_plane_ * sizeof(int32_t));
  }

  void run(const void* input, void* output, ThreadPool& pool) const override {
    pool.reserve_scratch(scratch_bytes());
    const size_t batch = spec_.window.batch, cost = positions * depth_ * slots_ / vector_.lanes;
    const size_t threads = std::min<size_t>(pool.parts_for(tiles_, cost), divide_up(pool.size(), batch));
    const size_t blocks = std::min(round_up(divide_up(tiles_, max_tiles_), threads), tiles_);
    pool.run_ranges(batch * blocks, tiles_ / blocks * cost, [&](size_t begin, size_t end, int thread) {
      for (size_t task = begin; task < end; ++task) {
        const size_t image = task / blocks, block = task % blocks, first = tiles_ * block / blocks;
        run_block({spec_, byte_winograd_outputs, first, tiles_ * (block + 1) / blocks - first},
                  static_cast<const uint8_t*>(input) +
                      image * spec_.window.y.input * spec_.window.x.input * spec_.input_channels,
                  static_cast<std::byte*>(output) + spec_.output_pitches().offset(image, 0, 0) * spec_.result_size(),
                  pool.scratch(thread));
      }
    });
  }

 private:
  static constexpr size_t positions = byte_winograd_inputs * byte_winograd_inputs;

  static std::array<int32_t, byte_winograd_inputs> doubled_transform(int32_t a, int32_t b, int32_t c) {
    return {2 * a, a + b + c, a - b + c, 2 * c};
  }

  // XORing this into an element adds the same number to it, and gives 0..255.
  uint8_t flip() const { return spec_.element == Element::int8 ? 0x80 : 0; }

  void run_block(const TileRange& tiles, const uint8_t* input, void* output, void* scratch) const {
    auto* const sums = static_cast<int32_t*>(scratch);
    auto* const inputs = reinterpret_cast<int16_t*>(sums + positions * sum_plane_);
    vector_.winograd.byte_input(tiles.of_input(inputs, input_plane_, input_pitch_), input, flip(),
                                static_cast<int16_t>(spec_.requantization.input_zero_point + flip()));
    const size_t run_offset = 0;
    ConvolutionJob job{.pixels = tiles.count,
                       .input_offsets = input_offsets_.data(),
                       .output_offsets = sum_offsets_.data(),
                       .run_offsets = &run_offset,
                       .runs = 1,
                       .run_length = depth_,
                       .channels = slots_,
                       .panel_pitch = panel_pitch_,
                       .bias = zeros_.data(),
                       .requantize = {Scaling::none}};
    for (size_t position = 0; position < positions; ++position) {
      job.input = inputs + position * input_plane_;
      job.output = sums + position * sum_plane_;
      job.panels = &panels_[position * (panels_.size() / positions)];
      vector_.gemm_bytes.run(job);
    }
    ConvolutionJob results{.output = output, .channels = spec_.output_channels, .bias = bias_.data()};
    requantization_.describe(0, results);
    vector_.winograd.byte_output(tiles.of_output(spec_.output_channels, sums, sum_plane_, slots_), results);
  }

  ConvolutionSpec spec_;
  const ConvolutionKernels& vector_;
  size_t depth_;
  size_t input_pitch_;
  size_t slots_;
  size_t panel_pitch_;
  size_t tiles_;      // In an image.
  size_t max_tiles_;  // In a block.
  size_t input_plane_;
  size_t sum_plane_;
  AlignedVector<int16_t> panels_;
  AlignedVector<int32_t> bias_;
  AlignedVector<int32_t> zeros_;
  std::vector<size_t> input_offsets_;
  std::vector<size_t> sum_offsets_;
  RequantizationTable requantization_;
};

}  // namespace

std::unique_ptr<Convolution> make_byte_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  constexpr size_t max_products = INT32_MAX / (4 * 255 * 255);  // Four times a sum must fit 32 bits.
  constexpr size_t fewest_channels = 16, fewest_rows = 5;       // Less gains nothing.
  const bool suits = spec.element != Element::float32 && vector.gemm_bytes.weight == Operand::int16 &&
                     is_plain_3x3(spec) && spec.depth() <= max_products && spec.input_channels >= 2 * vector.lanes &&
                     std::min(spec.input_channels, spec.output_channels) >= fewest_channels &&
                     std::min(spec.window.y.output(), spec.window.x.output()) >= int64_t{fewest_rows};
  return suits ? std::make_unique<ByteWinograd>(spec, vector) : nullptr;
}

}  // namespace opfit::kernels

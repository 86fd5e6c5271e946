#include "kernels/convolution/winograd.hpp"

#include <algorithm>
#include <array>

#include "kernels/convolution/panel_product.hpp"
#include "kernels/convolution/tile_range.hpp"

namespace opfit::kernels {
namespace {

constexpr size_t tile_positions = winograd_inputs * winograd_inputs;
constexpr size_t fewest_channels = 8;  // Fewer gain nothing.

// The channels must fill a vector.
const ConvolutionKernels* kernels_for(const ConvolutionSpec& spec, const ConvolutionKernels* vector) {
  const size_t channels = std::min(spec.input_channels, spec.output_channels);
  while (vector != nullptr && vector->lanes > channels) vector = vector->narrower;
  return channels >= fewest_channels ? vector : nullptr;
}

// The powers of an interpolation point, over the product of its distances from the other finite points.
std::array<float, filter_side> filter_coefficients(size_t position) {
  if (position == winograd_inputs - 1) return {0, 0, 1};
  const std::array<double, 5> points{0, winograd_points[0], -winograd_points[0], winograd_points[1],
                                     -winograd_points[1]};
  const double point = points[position];
  double divisor = 1;
  for (const double other : points) divisor *= other == point ? 1 : point - other;
  return {static_cast<float>(1 / divisor), static_cast<float>(point / divisor),
          static_cast<float>(point * point / divisor)};
}

// Evaluates `count` filter rows, whose taps lie `pitch` apart, at one point.
void transform_filters(size_t position, const float* taps, size_t pitch, size_t count, float* to) {
  const auto [a, b, c] = filter_coefficients(position);
  for (size_t i = 0; i < count; ++i) to[i] = a * taps[i] + b * taps[pitch + i] + c * taps[2 * pitch + i];
}

ConvolutionSpec without_inner_products(ConvolutionSpec spec) {
  spec.allows_inner_products = false;
  return spec;
}

class Winograd final : public Convolution {
 public:
  Winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector)
      : spec_(spec),
        vector_(vector),
        tiles_(tiles_in_an_image(spec, winograd_outputs)),
        block_tiles_(tiles_in_a_block()),
        input_pitch_(round_up(spec.input_channels, vector.lanes)),
        output_pitch_(round_up(spec.output_channels, vector.lanes)),
        product_(vector, spec.input_channels, block_tiles_, input_pitch_, output_pitch_),
        panels_(tile_positions * product_.packed_size(spec.output_channels) * sizeof(float)),
        bias_(spec.output_channels),
        direct_(make_convolution(without_inner_products(spec), &vector)) {}

  void set_weights(const void* weights, const void* bias) override {
    direct_->set_weights(weights, bias);
    for (size_t i = 0; i < bias_.size(); ++i) bias_[i] = bias ? static_cast<const float*>(bias)[i] : 0;
    const size_t lanes = vector_.lanes, tap = spec_.input_channels * lanes, row = filter_side * tap;
    std::vector<float> filters(filter_side * row), half_done(row);
    for (size_t channel = 0; channel < spec_.output_channels; channel += lanes) {
      pack_float_panel(vector_, static_cast<const float*>(weights) + spec_.weight_index(channel, 0),
                       std::min(lanes, spec_.output_channels - channel), spec_.depth(), spec_.weight_pitch(),
                       spec_.order, filters.data());
      for (size_t y = 0; y < winograd_inputs; ++y) {
        transform_filters(y, filters.data(), row, row, half_done.data());
        for (size_t x = 0; x < winograd_inputs; ++x)
          transform_filters(x, half_done.data(), tap, tap,
                            reinterpret_cast<float*>(panels_.data()) + panel_offset(x * winograd_inputs + y, channel));
      }
    }
  }

  std::string_view name() const override { return "winograd"; }

  size_t scratch_bytes() const override {
    return std::max((tile_positions + 1) * plane_pitch() * sizeof(float), direct_->scratch_bytes());
  }

  // Threads share blocks of tiles, or the output channels if blocks are few.
  void run(const void* input, void* output, ThreadPool& pool) const override {
    pool.reserve_scratch(scratch_bytes());
    if (has_outliers(static_cast<const float*>(input))) return direct_->run(input, output, pool);
    constexpr size_t panels_in_a_share = 4;
    const size_t in_an_image = divide_up(tiles_, block_tiles_), blocks = spec_.window.batch * in_an_image;
    const size_t unit = panels_in_a_share * vector_.lanes, units = std::max<size_t>(spec_.output_channels / unit, 1);
    const size_t shares = std::clamp<size_t>(pool.size() / blocks, 1, units);
    const size_t cost = tile_positions * block_tiles_ * spec_.input_channels * output_pitch_ / vector_.lanes / shares;
    pool.run_ranges(blocks * shares, cost, [&](size_t begin, size_t end, int thread) {
      for (size_t task = begin; task < end; ++task) {
        const size_t share = task / blocks, block = task % in_an_image;
        const size_t first_tile = tiles_ * block / in_an_image, channel = units * share / shares * unit;
        const size_t end_channel = share + 1 == shares ? spec_.output_channels : units * (share + 1) / shares * unit;
        run_part({task % blocks / in_an_image, first_tile, tiles_ * (block + 1) / in_an_image - first_tile, channel,
                  end_channel - channel},
                 static_cast<const float*>(input), static_cast<float*>(output),
                 static_cast<float*>(pool.scratch(thread)));
      }
    });
  }

 private:
  struct Part {
    size_t image;
    size_t first_tile;
    size_t tiles;
    size_t channel;
    size_t channels;
  };

  // A NaN, an infinity or a no-data value such as -9999 would spoil every output of its tile.
  bool has_outliers(const float* input) const {
    constexpr float harmless = 256, max_spread = 256;
    const size_t depth = spec_.input_channels,
                 count = spec_.window.batch * spec_.window.y.input * spec_.window.x.input * depth;
    const float peak = vector_.winograd.max_magnitude(input, count);
    if (peak <= harmless) return false;
    for (size_t first = 0; first < count; first += depth)
      if (!(vector_.winograd.max_magnitude(input + first, depth) > peak / max_spread)) return true;
    return false;
  }

  // Each block reads all the weights, so large weights get large blocks.
  size_t tiles_in_a_block() const {
    const size_t most = spec_.input_channels * spec_.output_channels <= 32 * 32 ? 16 : 32;
    return divide_up(tiles_, divide_up(tiles_, most));
  }

  // An odd number of vectors, so that the planes do not share cache sets.
  size_t plane_pitch() const { return block_tiles_ * std::max(input_pitch_, output_pitch_) | vector_.lanes; }

  size_t panel_offset(size_t position, size_t channel) const {
    return position * product_.packed_size(spec_.output_channels) + product_.packed_size(channel);
  }

  // Each position's products replace the inputs of the position before it.
  void run_part(const Part& part, const float* input, float* output, float* scratch) const {
    const WindowAxis &y = spec_.window.y, &x = spec_.window.x;
    const size_t plane = plane_pitch();
    const TileRange tiles{spec_, winograd_outputs, part.first_tile, part.tiles};
    vector_.winograd.input(tiles.of_input(scratch + plane, plane, input_pitch_),
                           input + part.image * y.input * x.input * spec_.input_channels);

    const float* panels = reinterpret_cast<const float*>(panels_.data()) + panel_offset(0, part.channel);
    for (size_t position = 0, step = panel_offset(1, 0); position < tile_positions; ++position)
      product_.run(scratch + (position + 1) * plane, part.tiles, panels + position * step, part.channels,
                   scratch + position * plane);

    vector_.winograd.output(tiles.of_output(part.channels, scratch, plane, output_pitch_), bias_.data() + part.channel,
                            spec_.clamp, output + spec_.output_pitches().offset(part.image, 0, 0) + part.channel);
  }

  ConvolutionSpec spec_;
  const ConvolutionKernels& vector_;
  size_t tiles_;  // In an image.
  size_t block_tiles_;
  size_t input_pitch_;
  size_t output_pitch_;
  PanelProduct product_;
  AlignedBuffer panels_;
  AlignedVector<float> bias_;
  std::unique_ptr<Convolution> direct_;
};

}  // namespace

bool suits_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  const size_t inputs = spec.input_channels, outputs = spec.output_channels;
  if (spec.element != Element::float32 || !is_plain_3x3(spec) || kernels_for(spec, &vector) == nullptr) return false;
  // In multiplications: a transformed value costs about 8, or 5 against a narrow layer's slower products, and fetching
  // a weight about one for each lane.
  const auto tiles = static_cast<double>(tiles_in_an_image(spec, winograd_outputs));
  const auto filters = static_cast<double>(inputs * outputs);
  const double cost =
      tile_positions * (std::max(tiles, static_cast<double>(vector.lanes - 1)) * filters +
                        (inputs < 16 || outputs < 16 ? 5 : 8) * tiles * static_cast<double>(inputs + outputs));
  return cost <
         0.9 * static_cast<double>(spec.window.y.output() * spec.window.x.output() * spec.window.taps()) * filters;
}

std::unique_ptr<Convolution> make_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  return std::make_unique<Winograd>(spec, *kernels_for(spec, &vector));
}

}  // namespace opfit::kernels

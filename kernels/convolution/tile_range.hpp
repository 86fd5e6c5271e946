// How both of Winograd's kernels cut an image into square tiles of `side` outputs.
#pragma once

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

inline constexpr size_t filter_side = 3;

// Not grouped, strided or dilated.
inline bool is_plain_3x3(const ConvolutionSpec& spec) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.size == filter_side && axis.stride == 1 && axis.dilation == 1;
  };
  return spec.groups == 1 && !spec.scattered && spec.window.output_pixels() > 0 && suits(spec.window.y) &&
         suits(spec.window.x);
}

inline size_t tiles_in_an_image(const ConvolutionSpec& spec, size_t side) {
  return divide_up(spec.window.y.output(), side) * divide_up(spec.window.x.output(), side);
}

struct TileRange {
  const ConvolutionSpec& spec;
  size_t side;
  size_t first;
  size_t count;

  WinogradTiles of_input(void* transformed, size_t plane_pitch, size_t tile_pitch) const {
    const WindowAxis &y = spec.window.y, &x = spec.window.x;
    return {
        y.input, x.input, spec.input_channels, spec.input_channels, y.before,  x.before, divide_up(x.output(), side),
        first,   count,   transformed,         plane_pitch,         tile_pitch};
  }

  WinogradTiles of_output(size_t channels, void* transformed, size_t plane_pitch, size_t tile_pitch) const {
    const int64_t width = spec.window.x.output();
    return {spec.window.y.output(),
            width,
            spec.output_channels,
            channels,
            0,
            0,
            divide_up(width, side),
            first,
            count,
            transformed,
            plane_pitch,
            tile_pitch};
  }
};

}  // namespace opfit::kernels

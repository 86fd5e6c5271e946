#include "kernels/convolution/direct_depthwise.hpp"

#include <algorithm>

namespace opfit::kernels {
namespace {

bool strides_alike(const Window& window) { return window.y.stride == window.x.stride && can_share_rows(window.y); }

class DirectDepthwise final : public RowConvolution {
 public:
  DirectDepthwise(const ConvolutionSpec& layer, const ConvolutionKernels& vector)
      : RowConvolution(layer, strides_alike(layer.window),
                       strides_alike(layer.window) ? direct_rows_at_once(layer.window.y.size, vector.registers) : 1,
                       layer.output_pitches().row / vector.lanes * (layer.depth() + 4)),
        vector_(vector),
        panels_(round_up(spec.groups, vector.lanes) * (spec.depth() + 1)),
        zeros_(spec.window.x.input * spec.groups + vector.lanes) {}

  void set_weights(const void* weights, const void* bias) override {
    const size_t lanes = vector_.lanes;
    float* to = panels_.data();
    for (size_t next = 0; next < spec.groups; next += lanes) {
      const size_t first = std::min(next, spec.groups - lanes);
      for (size_t tap = 0; tap < spec.depth(); ++tap) {
        for (size_t i = 0; i < lanes; ++i)
          *to++ = static_cast<const float*>(weights)[spec.weight_index(first + i, tap)];
      }
      to = std::copy_n(bias ? static_cast<const float*>(bias) + first : zeros_.data(), lanes, to);
    }
  }

  size_t scratch_bytes() const override { return 0; }

  void run_walk(const WalkInput& input, size_t count, void* output, size_t pitch, void* /*scratch*/) const override {
    DirectDepthwiseJob job{.output = static_cast<float*>(output),
                           .count = count,
                           .row_pitch = pitch,
                           .x = spec.window.x,
                           .columns = spec.window.x.output(),
                           .channels = spec.groups,
                           .panels = panels_.data(),
                           .clamp = spec.clamp};
    std::ranges::transform(input.rows, job.rows, [&](const std::byte* row) {
      return row ? reinterpret_cast<const float*>(row) : zeros_.data();
    });
    vector_.direct_depthwise(job);
  }

 private:
  const ConvolutionKernels& vector_;
  AlignedVector<float> panels_;
  AlignedVector<float> zeros_;  // A row of padding.
};

}  // namespace

bool suits_direct_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  const WindowAxis& x = spec.window.x;
  const bool channels_suit = spec.groups >= vector.lanes && spec.group_inputs() == 1 && spec.group_outputs() == 1;
  const bool window_suits = (x.size == 3 || x.size == 5) && spec.window.y.size == x.size &&
                            (x.stride == 1 || (x.stride == 2 && x.dilation == 1));
  return spec.element == Element::float32 && !spec.scattered && channels_suit && window_suits;
}

std::unique_ptr<RowConvolution> make_direct_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  return std::make_unique<DirectDepthwise>(spec, vector);
}

}  // namespace opfit::kernels

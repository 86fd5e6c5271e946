#include "kernels/convolution/direct_depthwise.hpp"

#include <algorithm>

namespace opfit::kernels {
namespace {

class DirectDepthwise final : public Convolution {
 public:
  DirectDepthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector)
      : spec_(spec),
        vector_(vector),
        panels_(round_up(spec.groups, vector.lanes) * (spec.depth() + 1) * sizeof(float)),
        zeros_(spec.window.x.input * spec.groups + vector.lanes) {}

  void set_weights(const void* weights, const void* bias) override {
    const size_t lanes = vector_.lanes;
    auto* to = reinterpret_cast<float*>(panels_.data());
    for (size_t next = 0; next < spec_.groups; next += lanes) {
      const size_t first = std::min(next, spec_.groups - lanes);
      for (size_t tap = 0; tap < spec_.depth(); ++tap) {
        for (size_t i = 0; i < lanes; ++i)
          *to++ = static_cast<const float*>(weights)[spec_.weight_index(first + i, tap)];
      }
      to = std::copy_n(bias ? static_cast<const float*>(bias) + first : zeros_.data(), lanes, to);
    }
  }

  std::string_view name() const override { return "depthwise"; }

  size_t scratch_bytes() const override { return 0; }

  void run(const void* input, void* output, ThreadPool& pool) const override { run_with(input, output, pool, {}); }

  void run_with(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) const override {
    const WindowAxis &y = spec_.window.y, &x = spec_.window.x;
    const size_t height = y.output(), input_row = x.input * spec_.groups, output_row = x.output() * spec_.groups;
    const size_t cost = output_row / vector_.lanes * (spec_.depth() + 4);
    const bool shares_rows = y.stride == x.stride && (y.stride == 1 || y.dilation == 1);
    const size_t at_once = shares_rows ? direct_rows_at_once(y.size, vector_.registers) : 1,
                 spacing = at_once > 1 ? y.dilation : 1;
    const size_t rows = spec_.window.batch * height, parts = std::min<size_t>(pool.parts_for(rows, cost), pool.size());
    pool.run(parts, [&](size_t part, int) {
      DirectDepthwiseJob job{.row_pitch = spacing * output_row,
                             .x = x,
                             .columns = x.output(),
                             .channels = spec_.groups,
                             .panels = reinterpret_cast<const float*>(panels_.data()),
                             .clamp = spec_.clamp};
      for (size_t row = rows * part / parts, end = rows * (part + 1) / parts; row < end;) {
        const size_t count = std::min(end - row, height - row % height);
        const float* image = static_cast<const float*>(input) + row / height * y.input * input_row;
        for (size_t phase = 0; phase < std::min(spacing, count); ++phase) {
          const size_t n = divide_up(count - phase, spacing), walks = divide_up(n, at_once);
          for (size_t walk = 0; walk < walks; ++walk) {
            const size_t top = row + phase + n * walk / walks * spacing;
            job.count = n * (walk + 1) / walks - n * walk / walks;
            for (size_t tap = 0; tap < (job.count - 1) * y.stride + y.size; ++tap) {
              const int64_t source = y.source(top % height, tap);
              job.rows[tap] = y.holds(source) ? image + source * input_row : zeros_.data();
            }
            job.output = static_cast<float*>(output) + top * output_row;
            vector_.direct_depthwise(job);
            for (size_t i = 0; epilogue.run && i < job.count; ++i)
              epilogue.run((top + i * spacing) * output_row, output_row);
          }
        }
        row += count;
      }
    });
  }

 private:
  ConvolutionSpec spec_;
  const ConvolutionKernels& vector_;
  AlignedBuffer panels_;
  AlignedVector<float> zeros_;
};

}  // namespace

std::unique_ptr<Convolution> make_direct_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  const WindowAxis& x = spec.window.x;
  const bool channels_suit = spec.groups >= vector.lanes && spec.group_inputs() == 1 && spec.group_outputs() == 1;
  const bool window_suits = (x.size == 3 || x.size == 5) && spec.window.y.size == x.size &&
                            (x.stride == 1 || (x.stride == 2 && x.dilation == 1));
  if (spec.element != Element::float32 || spec.scattered || !channels_suit || !window_suits) return nullptr;
  return std::make_unique<DirectDepthwise>(spec, vector);
}

}  // namespace opfit::kernels

// TensorFlow's ResizeBicubic and CropAndResize.
#include "ops/custom/resampling.hpp"

#include <cmath>
#include <numeric>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

double cubic_kernel(double distance, double a) {
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : a * (((distance - 5) * distance + 8) * distance - 4);
}

Shape resampled_shape(const Call& call, Dim images) {
  require_rank(call.in(), 4, "the input");
  require_dtype(call.out(), DType::FLOAT32, "the output");
  const Shape& input = call.in().shape();
  const Shape size(per_axis(call.in(In::size), 2, "the size"));
  require(std::min({size[0], size[1], input[1], input[2]}) > 0, "it resizes ", input, " to ", size);
  return {images, size[0], size[1], input[3]};
}

Shapes infer_bicubic(const Call& call) { return {resampled_shape(call, call.in().shape()[0])}; }

Step prepare_bicubic(const Call& call, Planner& planner) {
  const Shape &input = call.in().shape(), &output = call.out().shape();
  planner.add_work(16 * static_cast<double>(call.out().size()));
  planner.hold((output[1] + output[2]) * sizeof(CubicTaps));
  return [&call, input, rows = cubic_taps(input[1], output[1], call.options()),
          columns = cubic_taps(input[2], output[2], call.options())] {
    auto* out = call.out().data<float>();
    for (Dim image = 0; image < input[0]; ++image)
      for (const CubicTaps& row : rows)
        for (const CubicTaps& column : columns)
          for (Dim channel = 0; channel < input[3]; ++channel) {
            double sum = 0;
            for (int cell = 0; cell < 16; ++cell) {
              const Dim pixel = (image * input[1] + row.places[cell / 4]) * input[2] + column.places[cell % 4];
              sum += double{row.weights[cell / 4]} * column.weights[cell % 4] *
                     call.in().data<float>()[pixel * input[3] + channel];
            }
            *out++ = static_cast<float>(sum);
          }
  };
}

Shapes infer_crops(const Call& call) {
  const Shape& boxes = call.in(In::boxes).shape();
  require_dtype(call.in(In::boxes), DType::FLOAT32, "the boxes");
  require_dtype(call.in(In::indices), DType::INT32, "the image numbers");
  require(boxes.rank() == 2 && boxes[1] == 4 && call.in(In::indices).shape() == Shape{boxes[0]},
          "the boxes have shape ", boxes, " and the image numbers ", call.in(In::indices).shape());
  return {resampled_shape(call, boxes[0])};
}

// Where sample `i` of `count` lies on an axis, for a box whose edges are fractions of it. Nothing if it is outside.
std::optional<float> crop_position(float from, float to, Dim i, Dim count, Dim length) {
  const auto last = static_cast<float>(length - 1);
  const float step = count > 1 ? (to - from) * last / static_cast<float>(count - 1) : 0;
  const float position = count > 1 ? from * last + static_cast<float>(i) * step : (from + to) * last / 2;
  return position >= 0 && position <= last ? std::optional(position) : std::nullopt;
}

Step prepare_crops(const Call& call, Planner& planner) {
  planner.add_work(4 * static_cast<double>(call.out().size()));
  return [&call, is_nearest = call.options()[opt::nearest], outside = call.options()[opt::extrapolation_value]] {
    const Shape &input = call.in().shape(), &output = call.out().shape();
    auto* out = call.out().data<float>();
    for (Dim i = 0; i < output.elements(0, 3); ++i, out += input[3]) {
      const Dim crop = i / (output[1] * output[2]), image = call.in(In::indices).data<int32_t>()[crop];
      require_index(image, input[0]);
      const float* box = call.in(In::boxes).data<float>() + 4 * crop;
      const auto y = crop_position(box[0], box[2], i / output[2] % output[1], output[1], input[1]);
      const auto x = crop_position(box[1], box[3], i % output[2], output[2], input[2]);
      std::fill_n(out, input[3], outside);
      if (!y || !x) continue;
      for (Dim channel = 0; channel < input[3]; ++channel) {
        const auto at = [&](float row, float column) {
          const Dim pixel = (image * input[1] + std::min(static_cast<Dim>(row), input[1] - 1)) * input[2] +
                            std::min(static_cast<Dim>(column), input[2] - 1);
          return call.in().data<float>()[pixel * input[3] + channel];
        };
        const auto along = [&, column = *x](float row) {
          return std::lerp(at(row, std::floor(column)), at(row, std::ceil(column)), column - std::floor(column));
        };
        out[channel] = is_nearest ? at(std::round(*y), std::round(*x))
                                  : std::lerp(along(std::floor(*y)), along(std::ceil(*y)), *y - std::floor(*y));
      }
    }
  };
}

}  // namespace

// TensorFlow rounds positions to 1/1024 of a pixel. With half-pixel centres it uses Keys' kernel, and gives no weight
// to pixels beyond the edge.
std::vector<CubicTaps> cubic_taps(Dim input, Dim output, const Options& options) {
  const bool is_centred = options[opt::half_pixel_centers];
  const Dim inset = options[opt::align_corners] && output > 1 ? 1 : 0;
  const float scale = static_cast<float>(input - inset) / static_cast<float>(output - inset);
  std::vector<CubicTaps> all(output);
  for (Dim i = 0; i < output; ++i) {
    const float position = is_centred ? (static_cast<float>(i) + 0.5F) * scale - 0.5F : static_cast<float>(i) * scale;
    const double fraction = std::nearbyint((position - std::floor(position)) * 1024) / 1024;
    auto& [places, weights] = all[i];
    for (int tap = 0; tap < 4; ++tap) {
      const Dim place = static_cast<Dim>(std::floor(position)) + tap - 1;
      places[tap] = std::clamp<Dim>(place, 0, input - 1);
      if (!is_centred || places[tap] == place)
        weights[tap] = static_cast<float>(cubic_kernel(std::fabs(tap - 1 - fraction), is_centred ? -0.5 : -0.75));
    }
    const float sum = is_centred ? std::accumulate(weights.begin(), weights.end(), 0.F) : 1;
    for (float& weight : weights) weight /= sum != 0 ? sum : 1;
  }
  return all;
}

Definition tensorflow_resize_bicubic() {
  return {.custom_kind = "ResizeBicubic",
          .inputs = 2,
          .types = {DType::FLOAT32},
          .shape_operands = {In::size},
          .infer = infer_bicubic,
          .axes = {resampled_images},
          .prepare = prepare_bicubic};
}

Definition tensorflow_crop_and_resize() {
  return {
      .custom_kind = "CropAndResize",
      .inputs = 4,
      .types = {DType::FLOAT32},
      .shape_operands = {In::size},
      .infer = infer_crops,
      .axes = {[](const Call& call) { return same_axes(call, In::boxes).first(1) + resampled_images(call).from(1); }},
      .prepare = prepare_crops};
}

}  // namespace opfit::ops

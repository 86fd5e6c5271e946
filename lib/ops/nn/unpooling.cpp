// The two operators named MaxUnpooling2D. Both scatter values by index into zeros; if indices repeat, the last value
// wins. Their index types differ:
//   float32  MediaPipe's: the number of a cell in the value's own window, with any fraction dropped
//   int32    LiteRT's: a position in the flattened output image
#include "ops/nn/unpooling.hpp"

#include <algorithm>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

WindowAxis unpooling_axis(Dim pooled, Dim size, Dim stride) {
  require(size > 0 && stride > 0, "the window size is ", size, " and the stride ", stride, ", expected at least 1");
  const Dim image = checked_mul(pooled, size);
  const Dim excess = checked_mul(std::max<Dim>(pooled - 1, 0), std::max<Dim>(stride - size, 0));
  return {.input = image,
          .size = size,
          .stride = stride,
          .output = pooled,
          .pad_before = excess / 2,
          .pad_after = excess - excess / 2};
}

Shapes infer_max_unpooling(const Call& call) {
  require_rank(call.in(), 4, "the input");
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& input = call.in().shape();
  const Operand& indices = call.in(In::indices);
  require(indices.dtype() == FLOAT32 || indices.dtype() == INT32, "the indices are ", indices.dtype(),
          ", expected float32 or int32");
  require(indices.shape() == input, "the indices have shape ", indices.shape(), ", expected ", input);
  const Window window = unpooling_window(input, call.options());
  const auto length = [&](const WindowAxis& axis) {
    if (indices.dtype() == FLOAT32 || axis.output == 0) return axis.input;
    const bool same = call.options()[opt::padding] == Padding::SAME;
    return checked_add(checked_mul(axis.output - 1, axis.stride), same ? axis.stride : axis.size);
  };
  return {{input[0], length(window.rows), length(window.columns), input[3]}};
}

void unpool_to_positions(const Call& call) {
  const Dim sources = call.in().shape().elements(1, 4);
  const Dim image_size = call.out().shape().elements(1, 4);
  const float* value = call.in().data<float>();
  const int32_t* index = call.in(In::indices).data<int32_t>();
  for (Dim b = 0; b < call.in().shape()[0]; ++b)
    for (Dim i = 0; i < sources; ++i, ++index, ++value) {
      require_index(*index, image_size);
      call.out().data<float>()[b * image_size + *index] = *value;
    }
}

// With a stride above the window's size, the outer windows reach beyond the image. What lands there is dropped.
void unpool_to_cells(const Call& call, const Window& window) {
  const Shape& input = call.in().shape();
  const Dim channels = input[3];
  const auto& [rows, columns] = window;
  const auto cells = static_cast<double>(window.cells());
  const float* value = call.in().data<float>();
  const float* index = call.in(In::indices).data<float>();
  float* out = call.out().data<float>();
  for (Dim b = 0; b < input[0]; ++b)
    for (Dim y = 0; y < rows.output; ++y)
      for (Dim x = 0; x < columns.output; ++x)
        for (Dim c = 0; c < channels; ++c, ++index, ++value) {
          if (!(*index > -1 && *index < cells))
            fail("index ", *index, " is outside a window of ", count_of(window.cells(), "cell"));
          const auto cell = static_cast<Dim>(*index);
          const Dim row = rows.start(y) + cell / columns.size;
          const Dim column = columns.start(x) + cell % columns.size;
          if (row >= 0 && row < rows.input && column >= 0 && column < columns.input)
            out[((b * rows.input + row) * columns.input + column) * channels + c] = *value;
        }
}

Step prepare_max_unpooling(const Call& call, Planner& /*planner*/) {
  return [&call, window = unpooling_window(call.in().shape(), call.options())] {
    std::fill_n(call.out().data<float>(), call.out().size(), 0.0F);
    if (call.in(In::indices).dtype() == INT32)
      unpool_to_positions(call);
    else
      unpool_to_cells(call, window);
  };
}

}  // namespace

Window unpooling_window(const Shape& pooled, const Options& options) {
  return {unpooling_axis(pooled[1], options[opt::filter_height], options[opt::stride_h]),
          unpooling_axis(pooled[2], options[opt::filter_width], options[opt::stride_w])};
}

Definition max_unpooling_2d() {
  return {.custom_kind = "MaxUnpooling2D",
          .inputs = 2,
          .types = {{FLOAT32, FLOAT32}, {FLOAT32, INT32}},
          .weights_operand = In::indices,
          .infer = infer_max_unpooling,
          .axes = {[](const Call& call) { return resized_images(call).with(3, Link::same); }},
          .prepare = prepare_max_unpooling};
}

}  // namespace opfit::ops

#include "kernels/movement/resize.hpp"

#include <bit>

#include "ops/definition.hpp"
#include "ops/nn/kernel_arguments.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_resize(const Call& call) {
  require_rank(call.in(), 4, "the input");
  require_dtype(call.out(), call.in().dtype(), "the output");
  require_dtype(call.in(In::size), INT32, "the size");
  const Shape &input = call.in().shape(), size(call.in(In::size).integers());
  require(size.rank() == 2 && size[0] > 0 && size[1] > 0, "the size is ", size,
          ", expected a positive height and width");
  require(input[1] > 0 && input[2] > 0, "the input has shape ", input, ", expected at least one pixel");
  require(call.node.op != Op::RESIZE_BILINEAR || !call.options()[opt::align_corners] ||
              !call.options()[opt::half_pixel_centers],
          "align_corners and half_pixel_centers are both set");
  return {Shape{input[0], size[0], size[1], input[3]}};
}

// As in TFLite, stored values are resized as they are, even if the output is quantised differently.
Step prepare_resize(const Call& call, Planner& planner) {
  using enum kernels::Interpolation;
  const Shape &input = call.in().shape(), &output = call.out().shape();
  planner.hold((output[1] + output[2]) * sizeof(kernels::ResizeSource));
  kernels::Resize resize({.interpolation = call.node.op == Op::RESIZE_BILINEAR ? bilinear : nearest,
                          .element = kernel_element(call.in().dtype()),
                          .batch = static_cast<size_t>(input[0]),
                          .y = {input[1], output[1]},
                          .x = {input[2], output[2]},
                          .channels = static_cast<size_t>(input[3]),
                          .align_corners = call.options()[opt::align_corners],
                          .half_pixel_centers = call.options()[opt::half_pixel_centers]},
                         kernels::movement_kernels(planner.isa()), planner.threads());
  planner.describe(cat("resize ", kernels::name_of(planner.isa())));
  return [&call, &threads = planner.threads(), resize = std::move(resize)] {
    resize.run(call.in().bytes, call.out().bytes, threads);
  };
}

// Only by these factors are the kernels' rounded positions exact, and so the same in any part of the image.
AxisMap resize_axes(const Call& call) {
  constexpr Dim max_factor = 256;
  const bool is_bilinear = call.node.op == Op::RESIZE_BILINEAR;
  const bool takes_centers = !is_bilinear && call.options()[opt::half_pixel_centers];
  AxisMap map = resampled_images(call);
  for (const int axis : {1, 2}) {
    const Dim input = call.in().shape()[axis], output = call.out().shape()[axis],
              factor = output / std::max<Dim>(input, 1);
    if (factor * input == output && factor <= max_factor &&
        (takes_centers || std::has_single_bit(static_cast<uint64_t>(factor))) && !call.options()[opt::align_corners] &&
        !call.in().tensor->is_dynamic(axis))
      map[axis] = {{0,
                    axis,
                    Link::upsampled,
                    {.input = input, .size = is_bilinear ? 1 : 0, .stride = factor, .output = output}}};
  }
  return map;
}

int resize_version(const Node& node) {
  const bool aligns_nearest = node.op == Op::RESIZE_NEAREST_NEIGHBOR && node.options[opt::align_corners];
  return aligns_nearest || node.options[opt::half_pixel_centers] ? 3 : 1;
}

Definition resize_definition(Op op, std::string_view options_table) {
  return {.op = op,
          .options_table = options_table,
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT16},
          .shape_operands = {In::size},
          .infer = infer_resize,
          .axes = {resize_axes},
          .quantization = {.gain = Gain::repeated},
          .prepare = prepare_resize,
          .type_versions = {{INT8, 2}, {INT16, 4}},
          .feature_version = resize_version};
}

}  // namespace

Definition resize_bilinear() {
  return resize_definition(Op::RESIZE_BILINEAR, "ResizeBilinearOptions").with(monotonic | keeps_quantization);
}
Definition resize_nearest_neighbor() {
  return resize_definition(Op::RESIZE_NEAREST_NEIGHBOR, "ResizeNearestNeighborOptions").with(data_movement);
}

}  // namespace opfit::ops

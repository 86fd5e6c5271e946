#include <algorithm>

#include "rewrite/float_format.hpp"
#include "targets/gpu/gpu.hpp"
#include "targets/rules.hpp"

namespace opfit::targets {
namespace gpu {
namespace {

constexpr Dim usual_texture_side = 16384;

// The OpenCL delegate keeps a tensor in an image that is batch * width wide, and height * channels / 4 high.
bool exceeds_texture(const Shape& shape) {
  if (shape.empty()) return false;
  const Dim width = shape[0] * (shape.rank() > 2 ? shape[shape.rank() - 2] : 1);
  const Dim height = (shape.rank() > 3 ? shape[1] : 1) * (shape.rank() > 1 ? ceil_div(shape.back(), 4) : 1);
  return std::max(width, height) > usual_texture_side;
}

Finding note(const Node& node) {
  if (node.outputs().empty()) return std::nullopt;
  Finding cause = declined_by_opencl(node);
  if (!cause) cause = declined_for_neighbours(node);
  if (cause) return cat("TensorFlow Lite's OpenCL delegate leaves it on the CPU, since ", *cause);
  FloatFormat format = FloatFormat::float16();
  format.min_normal = 0x1p-24F;  // the usual epsilon of 1e-5 is subnormal, and rarely matters
  const auto is_lost = [&](const Tensor* x) { return format.loses(*x); };
  if (std::ranges::any_of(ops::value_inputs(node), is_lost))
    return "the model gives it a constant outside the range of float16; --verify --input shows whether that matters";
  return finding_when(exceeds_texture(node.output()->shape()),
                      "the result does not fit a texture of 16,384 a side, so OpenCL may use slower buffers");
}

}  // namespace
}  // namespace gpu

Backend gpu_backend() {
  std::vector<Rule> rules = gpu::accelerator_rules();
  std::ranges::move(gpu::opencl_rules(), std::back_inserter(rules));
  return {.rules = std::move(rules),
          .model_rules = {computed_outputs()},
          .folds_at_load = gpu::expands_half_weights,
          .note = gpu::note};
}

}  // namespace opfit::targets

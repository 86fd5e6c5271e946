#include <cmath>

#include "targets/gpu/gpu.hpp"
#include "targets/rules.hpp"
#include "transforms/lower/types/value_range.hpp"

namespace opfit::targets {
namespace gpu {
namespace {

constexpr double largest_half = 65504;
constexpr double smallest_normal_half = 0x1p-14;
constexpr int64_t largest_exact_half_integer = 2048;
constexpr Dim usual_texture_side = 16384;

// The OpenCL delegate keeps a tensor in an image that is batch * width wide, and height * channels / 4 high.
Finding remark(const Node& node) {
  if (node.outputs().empty() || node.output()->rank() == 0) return std::nullopt;
  const Shape& shape = node.output()->shape();
  if ((node.op == Op::SLICE || node.op == Op::STRIDED_SLICE) && shape.rank() < 3)
    return "TensorFlow Lite's OpenCL and OpenGL delegates slice only at rank 3 and 4";
  const Dim width = shape[0] * (shape.rank() > 2 ? shape[shape.rank() - 2] : 1);
  const Dim height = (shape.rank() > 3 ? shape[1] : 1) * (shape.rank() > 1 ? ceil_div(shape.back(), 4) : 1);
  return finding_when(std::max(width, height) > usual_texture_side,
                      "the result does not fit a texture of 16,384 a side, so OpenCL may use slower buffers");
}

bool is_lost_in_half(const Tensor& constant) {
  if (constant.dtype() != DType::FLOAT32 || !constant.is_plain_constant()) return false;
  double peak = 0;
  for (const double value : constant.value().reals())
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  return peak > largest_half || (peak > 0 && peak < smallest_normal_half);
}

bool converts_large_index(const Node& node) {
  if (node.op != Op::CAST || node.input()->dtype() == DType::BOOL || node.output()->dtype() == DType::BOOL)
    return false;
  const transforms::ValueRange range =
      transforms::range_of(is_float(node.input()->dtype()) ? node.output() : node.input());
  return std::max(-range.min, range.max) > largest_exact_half_integer;
}

Finding half_precision_caution(const Node& node) {
  const bool loses_constant =
      std::ranges::any_of(ops::value_inputs(node), [](const Tensor* x) { return is_lost_in_half(*x); });
  if (!loses_constant && !converts_large_index(node)) return std::nullopt;
  return cat(loses_constant ? "it needs a constant outside the range of float16"
                            : "it holds indices in floats, and float16 is exact only up to 2,048",
             "; make the GPU compute in float32 (enforce_f32, or no precision loss)");
}

}  // namespace
}  // namespace gpu

Backend gpu_backend() {
  return {.rules = gpu::coded_rules(),
          .model_rules = {computed_outputs()},
          .folds_at_load = gpu::expands_half_weights,
          .remark = gpu::remark,
          .caution = gpu::half_precision_caution};
}

}  // namespace opfit::targets

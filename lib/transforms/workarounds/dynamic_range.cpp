#include "transforms/workarounds/dynamic_range.hpp"

#include "transforms/builders/matrices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// FULLY_CONNECTED with a scale for each channel  ->  the same with a scale of 1, MUL, ADD
DEFINE_PATTERN(channel_scales_as_mul, "Moves the scales of a dynamic-range FULLY_CONNECTED into a MUL after it",
               .exactness = Exactness::within_rounding, .effects = {.drops_input_rounding = true},
               .ops = {Op::FULLY_CONNECTED}) {
  Tensor *weights = node.input(In::weights), *bias = node.optional_input(In::bias);
  if (!has_dynamic_range_per_channel(node)) return no_match();
  const Dim units = weights->shape()[0];
  Tensor* unscaled = b.constant({{DType::INT8, weights->shape(), Quantization::per_tensor(1, 0)}, weights->data});
  Tensor* sums =
      b.remake(node, {node.input(), unscaled, nullptr}, {{opt::fused_activation_function, Activation::NONE}})[0];
  return b.replace(
      b.make(Op::ADD, {b.mul(sums, b.floats(weights->quant().scales, {units})), bias != nullptr ? bias : b.scalar(0)},
             {{opt::fused_activation_function, node.options.activation()}}));
}

}  // namespace opfit::transforms

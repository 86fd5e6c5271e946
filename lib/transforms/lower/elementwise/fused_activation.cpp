#include "ops/activation.hpp"
#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// OP(x) with a fused activation  ->  ACTIVATION(OP(x)); on plain integers, MINIMUM(MAXIMUM(OP(x), low), high)
DEFINE_PATTERN(unfuse_activation, "Moves a fused activation into a separate operator",
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV, Op::CONV_3D, Op::FULLY_CONNECTED,
                       Op::MAX_POOL_2D, Op::AVERAGE_POOL_2D, Op::L2_POOL_2D, Op::ADD, Op::SUB, Op::MUL, Op::DIV}) {
  const Activation activation = node.options.activation();
  if (activation == Activation::NONE) return no_match();
  const auto [low, high] = ops::float_bounds(activation);
  Tensor* y = b.remake(node, node.inputs(), {{opt::fused_activation_function, Activation::NONE}}).at(0);
  if (y->dtype() == DType::INT32 || y->dtype() == DType::INT64) {
    const auto bound = [&](float value) { return b.constant(Array::of_reals({y->dtype(), {}, y->quant()}, {value})); };
    y = b.make(Op::MAXIMUM, {y, bound(low)});
    return b.replace(activation == Activation::RELU ? y : b.make(Op::MINIMUM, {y, bound(high)}));
  }
  if (!is_float(y->dtype()) && y->quant().empty()) return decline("the ", y->dtype(), " result is not quantised");
  if (activation == Activation::RELU) return b.replace(b.make(Op::RELU, {y}));
  return b.replace(b.make(activation == Activation::RELU6 ? Op::RELU6 : Op::RELU_N1_TO_1, {y}));
}

}  // namespace opfit::transforms

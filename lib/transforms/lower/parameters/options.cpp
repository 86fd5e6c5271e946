// Restates the options and parameters of any operator, for backends that misread them.
#include "ops/activation.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// LiteRT treats a missing options table as all zeros.
DEFINE_PATTERN(explicit_options, "Adds an options table to an operator that has none") {
  const ops::Definition* definition = ops::find_definition(node);
  if (node.options.table() != nullptr || definition == nullptr || definition->options_table.empty()) return no_match();
  const Options defaults(definition->options_table, {});
  if (defaults.values().empty()) return no_match();
  Settings zeros;
  for (size_t slot = 0; slot < defaults.values().size(); ++slot)
    if (std::holds_alternative<int64_t>(defaults.values()[slot]))
      zeros.emplace_back(opt::Field<int64_t>{defaults.table()->fields[slot].name}, 0);
  return b.replace(b.remake(node, node.inputs(), zeros));
}

// PAD(x, int64 paddings)  ->  PAD(x, int32 paddings)
DEFINE_PATTERN(int32_parameters, "Converts constant int64 axes, sizes and paddings to int32") {
  const ops::Definition* definition = ops::find_definition(node);
  if (definition == nullptr || node.op == Op::RANGE) return no_match();
  Tensors inputs = node.inputs();
  for (const size_t index : ops::parameter_positions(node))
    if (const Tensor* given = node.optional_input(index);
        given != nullptr && given->is_plain_constant() && given->dtype() == DType::INT64)
      inputs[index] = b.int32s(given->value().integers(), given->shape());
  return inputs == node.inputs() ? no_match() : b.replace(b.remake(node, inputs));
}

DEFINE_PATTERN(lowest_version, "Gives an operator the lowest version that its types and options need") {
  if (ops::find_definition(node) == nullptr || node.version <= ops::version_for(node)) return no_match();
  return b.replace(b.remake(node, node.inputs()));
}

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

#include "quantize/operators.hpp"

#include "ops/operators.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::quantizer {
namespace {

bool is_one_of(const Node& node, std::initializer_list<Op> ops) { return std::ranges::count(ops, node.op) > 0; }

bool has_kernel(const Node& node, DType precision) {
  const ops::Definition* definition = ops::find_definition(node);
  // opfit moves elements of any type, but LiteRT does not.
  const bool lacks_int16 = is_one_of(node, {Op::SPACE_TO_DEPTH, Op::DEPTH_TO_SPACE, Op::EMBEDDING_LOOKUP});
  return definition != nullptr && !(precision == DType::INT16 && lacks_int16) &&
         std::ranges::count(definition->types, precision, &ops::TypeSignature::data) > 0;
}

bool has_stored_parameters(const Node& layer) {
  const Tensor* bias = layer.optional_input(bias_position(layer));
  return transforms::is_float_constant(layer.input(1)) && (bias == nullptr || transforms::is_float_constant(bias)) &&
         layer.outputs().size() == 1 && !ops::has_quant_spec(layer);
}

}  // namespace

bool is_layer_operator(const Node& node) {
  return is_one_of(node, {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV, Op::FULLY_CONNECTED});
}

bool needs_relative_precision(const Use& use) {
  return use.node->op == Op::DIV ? use.operand == 1 : is_one_of(*use.node, {Op::LOG, Op::RSQRT, Op::SQRT});
}

Tensors float_inputs(const Node& node) {
  Tensors floats = node.inputs();
  std::erase_if(floats, [](const Tensor* x) { return x == nullptr || x->dtype() != DType::FLOAT32; });
  return floats;
}

bool has_float_operand(const Node& node) { return !node.outputs().empty() && !float_inputs(node).empty(); }

Role role_of(const Node& node, DType precision) {
  const auto is_special = [](const Tensor* x) {
    return x->is_variable || (x->is_constant() && !x->is_plain_constant());
  };
  if (!has_float_operand(node) || !has_kernel(node, precision) || std::ranges::any_of(float_inputs(node), is_special))
    return Role::none;
  if (is_layer_operator(node)) return has_stored_parameters(node) ? Role::layer : Role::none;
  if (is_one_of(node, {Op::ARG_MAX, Op::ARG_MIN, Op::SHAPE, Op::RANK})) return Role::searches;
  if (node.output()->dtype() != DType::FLOAT32) return Role::none;
  if (ops::has_trait(node, ops::keeps_quantization) || node.op == Op::TOPK_V2 || node.op == Op::EMBEDDING_LOOKUP ||
      node.is_custom("MaxPoolWithArgmax"))
    return Role::keeps;
  return is_one_of(node, {Op::ABS,
                          Op::ADD,
                          Op::BATCH_MATMUL,
                          Op::ELU,
                          Op::EXP,
                          Op::GELU,
                          Op::HARD_SWISH,
                          Op::L2_NORMALIZATION,
                          Op::LEAKY_RELU,
                          Op::LOG,
                          Op::LOGISTIC,
                          Op::LOG_SOFTMAX,
                          Op::MEAN,
                          Op::MUL,
                          Op::PRELU,
                          Op::RELU,
                          Op::RELU6,
                          Op::RELU_0_TO_1,
                          Op::RELU_N1_TO_1,
                          Op::RSQRT,
                          Op::SOFTMAX,
                          Op::SQRT,
                          Op::SQUARED_DIFFERENCE,
                          Op::SUB,
                          Op::SUM,
                          Op::TANH})
             ? Role::rescales
             : Role::none;
}

std::optional<Quantization> fixed_result(const Node& node, DType precision) {
  const bool is_wide = precision == DType::INT16;
  if (is_one_of(node, {Op::LOGISTIC, Op::SOFTMAX}))
    return is_wide ? Quantization::per_tensor(0x1p-15F, 0) : Quantization::per_tensor(0x1p-8F, INT8_MIN);
  if (is_one_of(node, {Op::TANH, Op::L2_NORMALIZATION}))
    return Quantization::per_tensor(is_wide ? 0x1p-15F : 0x1p-7F, 0);
  if (node.op == Op::LOG_SOFTMAX) return Quantization::per_tensor(0x1p-4F, INT8_MAX);
  return std::nullopt;
}

}  // namespace opfit::quantizer

#include "quantize/operators.hpp"

#include "ops/operators.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::quantizer {
namespace {

bool has_kernel(const ops::Definition& definition, DType precision) {
  return (precision != DType::INT16 || definition.quantization.has_int16) &&
         std::ranges::count(definition.types, precision, &ops::TypeSignature::data) > 0;
}

bool has_stored_parameters(const Node& layer) {
  const Tensor* bias = layer.optional_input(In::bias);
  return transforms::is_float_constant(layer.input(In::weights)) &&
         (bias == nullptr || transforms::is_float_constant(bias)) && layer.outputs().size() == 1 &&
         !ops::has_quant_spec(layer);
}

}  // namespace

bool needs_relative_precision(const Use& use) {
  const ops::Definition* definition = ops::find_definition(*use.node);
  return definition != nullptr && definition->quantization.needs_relative_precision &&
         use.is(*definition->quantization.needs_relative_precision);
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
  const ops::Definition* definition = ops::find_definition(node);
  if (definition == nullptr || !has_float_operand(node) || !has_kernel(*definition, precision) ||
      std::ranges::any_of(float_inputs(node), is_special))
    return Role::none;
  const Role role = definition->quantization.role;
  const bool suits = role == Role::layer ? has_stored_parameters(node)
                                         : role == Role::reads || node.output()->dtype() == DType::FLOAT32;
  return suits ? role : Role::none;
}

std::optional<Quantization> fixed_result(const Node& node, DType precision) {
  const std::optional<ops::FixedScale> fixed = ops::find_definition(node)->quantization.fixed_result;
  if (!fixed) return std::nullopt;
  return precision == DType::INT16 ? Quantization::per_tensor(0x1p-15F, 0)
                                   : Quantization::per_tensor(fixed->scale, fixed->zero_point);
}

}  // namespace opfit::quantizer

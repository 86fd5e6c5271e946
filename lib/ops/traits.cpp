#include "ops/traits.hpp"

#include "ops/operators.hpp"

namespace opfit::ops {

bool has_trait(const Operation& operation, Traits traits) {
  const Definition* definition = find_definition(operation);
  return definition != nullptr && (definition->traits & traits) != 0;
}

std::vector<Op> operators_with(Traits traits) {
  std::vector<Op> found;
  for (const Definition& definition : all_definitions())
    if (definition.op != Op::CUSTOM && (definition.traits & traits) != 0) found.push_back(definition.op);
  return found;
}

Tensors value_inputs(const Node& node) {
  const Definition* definition = find_definition(node);
  Tensors values;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const bool takes_several = definition == nullptr || has_trait(node, elementwise) || definition->inputs.most == many;
    const size_t first = node.position(In::data);
    if (node.inputs()[i] != nullptr &&
        (takes_several
             ? i >= first
             : i == first || (definition->second_data_operand && i == node.position(*definition->second_data_operand))))
      values.push_back(node.inputs()[i]);
  }
  return values;
}

}  // namespace opfit::ops

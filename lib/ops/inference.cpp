#include "ops/inference.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::ops {
namespace {

bool has_static_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Tensor* input) { return input == nullptr || input->is_static(); });
}

}  // namespace

void check_node(const Node& node) {
  const Definition* definition = find_definition(node);
  if (definition == nullptr || node.is_checked) return;
  check_operands(node, *definition);
  require(!has_quant_spec(node), "it has a quant_spec, whose arithmetic opfit does not know");
  if (has_known_input_shapes(node)) infer_shapes(node);
  node.is_checked = true;
}

bool infer_outputs(const Node& node) {
  node.is_checked = false;
  const auto shapes = infer_shapes(node);
  if (!shapes) return false;
  for (size_t i = 0; i < shapes->size(); ++i) node.output(i)->quant().require_fit((*shapes)[i]);
  const auto stretched = has_static_inputs(node) ? shapes : probed_shapes(node);
  for (size_t i = 0; i < shapes->size(); ++i) {
    const Shape& shape = (*shapes)[i];

    Shape signature(shape.size(), dynamic_dim);
    if (stretched && (*stretched)[i].rank() == shape.rank())
      for (int axis = 0; axis < shape.rank(); ++axis)
        if ((*stretched)[i][axis] == shape[axis]) signature[axis] = shape[axis];
    node.output(i)->type.shape = shape;
    node.output(i)->has_rank = node.output(i)->has_rank || shape.empty();
    node.output(i)->signature = signature == shape ? Shape{} : signature;
  }
  node.is_checked = !has_quant_spec(node);
  return true;
}

std::optional<Shapes> probed_shapes(const Node& node) {
  try {
    return infer_shapes(node, [](const Tensor& tensor) {
      Shape shape = tensor.shape();
      for (int axis = 0; axis < shape.rank(); ++axis)
        if (tensor.is_dynamic(axis)) shape[axis] = checked_mul(std::max<Dim>(shape[axis], 1), 7 * 720);
      return shape;
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace opfit::ops

#include "rewrite/shapes.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::rewrite {
namespace {

bool has_static_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Tensor* input) { return input == nullptr || input->is_static(); });
}

}  // namespace

bool has_known_rank(const Tensor& tensor) {
  return tensor.rank() > 0 || tensor.has_rank || tensor.producer() == nullptr;
}

bool has_known_shape(const Tensor& tensor) { return tensor.is_static() && has_known_rank(tensor); }

bool has_known_input_ranks(const Node& node) {
  return std::ranges::all_of(node.inputs(),
                             [](const Tensor* input) { return input == nullptr || has_known_rank(*input); });
}

bool has_known_input_shapes(const Node& node) {
  return std::ranges::all_of(node.inputs(),
                             [](const Tensor* input) { return input == nullptr || has_known_shape(*input); });
}

bool infer_outputs(const Node& node) {
  const auto shapes = ops::infer_shapes(node);
  if (!shapes) return false;
  for (size_t i = 0; i < shapes->size(); ++i) node.output(i)->quant().require_fit((*shapes)[i]);
  const auto stretched = has_static_inputs(node) ? shapes : shapes_when_stretched(node);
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
  return true;
}

std::optional<ops::Shapes> shapes_when_stretched(const Node& node) {
  try {
    return ops::infer_shapes(node, [](const Tensor& tensor) {
      Shape shape = tensor.shape();
      for (int axis = 0; axis < shape.rank(); ++axis)
        if (tensor.is_dynamic(axis)) shape[axis] = checked_mul(std::max<Dim>(shape[axis], 1), 7 * 720);
      return shape;
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace opfit::rewrite

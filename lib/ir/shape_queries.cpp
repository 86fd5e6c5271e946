#include <algorithm>

#include "ir/graph.hpp"

namespace opfit {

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

bool is_deducible(const Shape& shape) {
  return std::ranges::count(shape, dynamic_dim) <= (std::ranges::count(shape, 0) == 0 ? 1 : 0);
}

Shape open_shape(const Tensor* tensor) {
  Shape shape = tensor->shape();
  for (int axis = 0; axis < shape.rank(); ++axis)
    if (tensor->is_dynamic(axis)) shape[axis] = dynamic_dim;
  return shape;
}

}  // namespace opfit

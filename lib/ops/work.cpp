#include "ops/work.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::ops {
namespace {

bool contradicts_its_shapes(const Node& node) {
  const auto is_static = [](const Tensor* tensor) { return tensor == nullptr || tensor->is_static(); };
  if (!std::ranges::all_of(node.inputs(), is_static) || !std::ranges::all_of(node.outputs(), is_static)) return false;
  try {
    const std::optional<Shapes> shapes = infer_shapes(node);
    return shapes && !std::ranges::equal(*shapes, node.outputs(), {}, {}, &Tensor::shape);
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

double size_of_axes(const Tensor* tensor, int first, int last) {
  if (tensor == nullptr) return 0;
  double size = 1;
  for (int axis = std::max(first, 0); axis < std::min(last, tensor->rank()); ++axis)
    size *= static_cast<double>(tensor->shape()[axis]);
  return size;
}

double macs_of_layer(const Node& node) {
  const Tensor* weights = node.optional_input(In::weights);
  const int axis = channel_axis(node);
  return size_of_axes(node.output()) * size_of_axes(weights, 0, axis) * size_of_axes(weights, axis + 1);
}

double macs_of_transposed_layer(const Node& node) {
  return size_of_axes(node.optional_input(In::data), 0, 3) * size_of_axes(node.optional_input(In::weights));
}

Cost cost_of(const Node& node) {
  const Definition* definition = find_definition(node);
  Cost cost;
  if (definition != nullptr && definition->macs != nullptr && node.optional_input(0) != nullptr &&
      !node.outputs().empty())
    cost.macs = definition->macs(node);
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *side) cost.elements += size_of_axes(tensor);
  return cost;
}

double stored_work(const Graph& graph) {
  double work = 0;
  for (const Node& node : graph.nodes()) {
    work += work_per_step;
    if (contradicts_its_shapes(node)) continue;
    const Cost cost = cost_of(node);
    work += cost.macs + work_per_visit * cost.elements;
  }
  return work;
}

}  // namespace opfit::ops

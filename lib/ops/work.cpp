#include "ops/work.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::ops {
namespace {

// In doubles, since nothing has checked that the shapes make sense.
double size_of_axes(const Tensor* tensor, int first = 0, int last = INT32_MAX) {
  if (tensor == nullptr) return 0;
  double size = 1;
  for (int axis = std::max(first, 0); axis < std::min(last, tensor->rank()); ++axis)
    size *= static_cast<double>(tensor->shape()[axis]);
  return size;
}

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

double macs_of(const Node& node) {
  const Tensor* x = node.optional_input(0);
  const Tensor* filter = node.optional_input(1);
  if (x == nullptr || node.outputs().empty()) return 0;
  const double results = size_of_axes(node.output());
  if (node.op == Op::CONV_2D || node.op == Op::FULLY_CONNECTED) return results * size_of_axes(filter, 1);
  if (node.op == Op::DEPTHWISE_CONV_2D) return results * size_of_axes(filter, 0, 3);
  if (node.op == Op::CONV_3D) return results * size_of_axes(filter, 0, 4);
  if (node.op == Op::TRANSPOSE_CONV) return size_of_axes(node.optional_input(2), 0, 3) * size_of_axes(filter);
  if (node.is_custom("Convolution2DTransposeBias")) return size_of_axes(x, 0, 3) * size_of_axes(filter);
  if (node.op == Op::BATCH_MATMUL) {
    const int summed = x->rank() - (node.options.has(opt::adj_x) && node.options[opt::adj_x] ? 2 : 1);
    return results * size_of_axes(x, summed, summed + 1);
  }
  if (node.op == Op::SVDF) return size_of_axes(x, 0, 1) * (size_of_axes(filter) + size_of_axes(node.optional_input(2)));
  if (node.op != Op::UNIDIRECTIONAL_SEQUENCE_LSTM) return 0;
  double weights = 0;
  for (const size_t matrix : {1, 2, 3, 4, 5, 6, 7, 8, 16}) weights += size_of_axes(node.optional_input(matrix));
  return size_of_axes(x, 0, 2) * weights;
}

double stored_work(const Graph& graph) {
  double work = 0;
  for (const Node& node : graph.nodes()) {
    work += work_per_step;
    if (contradicts_its_shapes(node)) continue;
    work += macs_of(node);
    for (const Tensors* side : {&node.inputs(), &node.outputs()})
      for (const Tensor* tensor : *side) work += work_per_visit * size_of_axes(tensor);
  }
  return work;
}

}  // namespace opfit::ops

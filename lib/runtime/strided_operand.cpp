#include "runtime/strided_operand.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::runtime {
namespace {

Shape dense_strides(const Shape& shape) {
  Shape strides;
  for (int axis = 0; axis < shape.rank(); ++axis) strides.push_back(shape.elements(axis + 1, shape.rank()));
  return strides;
}

// Nothing if a new axis would span old ones that are not evenly spaced. No size is 0.
std::optional<Shape> reshaped_strides(const Shape& from, const Shape& strides, const Shape& to) {
  Shape result = to;
  int old_axis = from.rank();
  Dim left = 1, stride = 1;  // of the old axes that have been taken
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    while (left % to[axis] != 0) {
      if (from[--old_axis] == 1) continue;
      if (left == 1) stride = strides[old_axis];
      if (strides[old_axis] != stride * left) return std::nullopt;
      left *= from[old_axis];
    }
    result[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

// Through these stages, of which the first runs last.
std::optional<Shape> strides_after(std::span<const Stage* const> stages) {
  std::optional<Shape> strides = dense_strides(stages.back()->call.in().shape());
  for (auto stage = stages.rbegin(); stage != stages.rend() && strides; ++stage) {
    const ops::Call& call = (*stage)->call;
    if (ops::is_view(call.node)) {
      strides = reshaped_strides(call.in().shape(), *strides, call.out().shape());
      continue;
    }
    Shape permuted;
    for (const int64_t axis : call.in(1).integers()) permuted.push_back((*strides)[call.in().shape().axis(axis)]);
    strides = permuted;
  }
  return strides;
}

}  // namespace

StridedOperand behind_transposes(ops::Operand* operand, int contiguous_axes, const PrivateWriter& writer) {
  constexpr size_t max_stages = 8;
  StridedOperand best{operand, dense_strides(operand->shape())};
  std::vector<const Stage*> stages;
  for (const Stage* stage = writer(*operand); is_plain_float(stage) && stages.size() < max_stages;
       stage = writer(stage->call.in())) {
    if (stage->call.node.op != Op::TRANSPOSE && !ops::is_view(stage->call.node)) break;
    stages.push_back(stage);
    const std::optional<Shape> strides = strides_after(stages);
    if (strides && std::count(strides->end() - contiguous_axes, strides->end(), 1) > 0)
      best = {stage->call.inputs[0], *strides, stages};
  }
  return best;
}

}  // namespace opfit::runtime

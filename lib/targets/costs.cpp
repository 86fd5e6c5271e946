#include "targets/costs.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "ops/work.hpp"

namespace opfit::targets {
namespace {

// The elements in a kernel's inner loop: the last axis, all that a copy leaves whole, or all that two operands
// broadcast alike.
double row_length(const Node& node, const Tensor& largest) {
  const bool copies_runs = node.op == Op::PAD || node.op == Op::SLICE || node.op == Op::CONCATENATION;
  if (const Tensor* source = node.optional_input(0);
      copies_runs && source != nullptr && source->rank() == largest.rank()) {
    int axis = largest.rank() - 1;
    while (axis > 0 && source->shape()[axis] == largest.shape()[axis]) --axis;
    return ops::size_of_axes(&largest, axis);
  }
  if (!ops::has_trait(node, ops::elementwise)) return ops::size_of_axes(&largest, largest.rank() - 1);
  const auto repeats = [&](const Tensor* x, int from_end) {
    return x == nullptr || x->rank() < from_end || x->shape()[x->rank() - from_end] == 1;
  };
  std::optional<std::pair<bool, bool>> pattern;
  int axes = 0;
  for (; axes < largest.rank(); ++axes) {
    if (repeats(&largest, axes + 1)) continue;
    const std::pair own{repeats(node.optional_input(0), axes + 1), repeats(node.optional_input(1), axes + 1)};
    if (pattern.value_or(own) != own) break;
    pattern = own;
  }
  return ops::size_of_axes(&largest, largest.rank() - axes);
}

}  // namespace

double Prices::of(const Node& node) const {
  if (node.outputs().empty() || ops::is_view(node)) return call;
  const auto bytes_of = [](const Tensor* x) {
    return x == nullptr ? 0 : ops::size_of_axes(x) * bit_width(x->dtype()) / 8;
  };
  const auto size_of = [](const Tensor* x) { return ops::size_of_axes(x); };
  // A slice or a lookup reads no more than it writes.
  const bool only_moves = ops::has_trait(node, ops::moves_values);
  const Tensor* largest = node.output();
  double bytes = 0;
  for (const Tensor* output : node.outputs()) bytes += bytes_of(output) * (only_moves ? 2 : 1);
  for (const Tensor* input : only_moves ? Tensors() : node.inputs()) {
    bytes += bytes_of(input);
    if (input != nullptr && !input->is_constant()) largest = std::ranges::max(largest, input, {}, size_of);
  }
  const Tensor* weights = node.optional_input(1);
  const bool has_narrow_weights = weights != nullptr && bit_width(weights->dtype()) <= 8;
  const double elements = size_of(largest), macs = ops::cost_of(node).macs;
  return call + byte * bytes + element * elements + row * elements / std::max(row_length(node, *largest), 1.0) +
         macs * (node.output()->dtype() == DType::INT16 ? mac_16bit
                 : has_narrow_weights                   ? mac_8bit
                                                        : mac);
}

}  // namespace opfit::targets

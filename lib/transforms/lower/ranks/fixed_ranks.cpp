// Runs operators at the rank that a backend needs.
#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/lower/ranks/merged_axes.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool has_long_axis(const Tensor* x) { return x->rank() > 1 && std::ranges::max(x->shape().without(0)) > max_npu_axis; }

bool is_computed_scalar(const Tensor* x) { return x->rank() == 0 && !x->is_constant(); }

// If `x` was reshaped to a scalar, this reads the tensor before that, so that no scalar is left.
Tensor* scalar_with_rank(Builder& b, Tensor* x, int rank) {
  const Node* source = x->producer();
  const bool is_view = source != nullptr && (source->op == Op::RESHAPE || source->op == Op::SQUEEZE);
  return b.reshape(is_view ? source->input() : x, Shape(rank, 1));
}

}  // namespace

// SQRT([])  ->  RESHAPE(SQRT([1]))
DEFINE_PATTERN(scalars_as_vectors, "Gives the computed scalar operands of an elementwise operator a rank above 0",
               .ops = ops::operators_with(ops::elementwise)) {
  // Scalar indices have lowerings of their own, which also remove their CASTs.
  const bool has_real_values = node.input()->type.is_real() || node.output()->type.is_real();
  if (!has_real_values || std::ranges::none_of(node.inputs(), is_computed_scalar)) return no_match();
  require_static_operands(node);
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs)
    if (is_computed_scalar(input)) input = scalar_with_rank(b, input, std::max(node.output()->rank(), 1));
  return b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

// OP([1, n])  ->  RESHAPE(OP([n]))
DEFINE_PATTERN(flatten_long_axis, "Flattens an elementwise operator that has an inner axis longer than 65,535",
               .ops = ops::operators_with(ops::elementwise)) {
  const Shape& shape = node.output()->shape();
  if (!has_known_input_shapes(node) || !has_long_axis(node.output())) return no_match();
  Tensors inputs;
  for (Tensor* input : node.inputs()) {
    const Dim elements = input->shape().elements();
    if (elements != 1 && elements != shape.elements())
      return decline("an operand of shape ", input->shape(), " is broadcast");
    if (input->quant().is_per_channel()) return decline("an operand is quantised per channel");
    inputs.push_back(reshaped_from_source(b, input, {elements}));
  }
  return b.replace(b.reshape(b.remake(node, inputs).front(), shape));
}

// ADD([6], [6])  ->  RESHAPE(ADD([1,1,1,6], [1,1,1,6]))
// For backends that see every tensor as an image, and are right only in that shape.
DEFINE_PATTERN(elementwise_as_image, "Reshapes the operands of an elementwise operator to rank 4 with a batch of 1",
               .ops = ops::operators_with(ops::elementwise)) {
  const auto is_image = [](const Tensor* x) { return x->rank() == 4 && x->shape()[0] == 1; };
  if (node.inputs().size() < 2 || std::ranges::all_of(node.inputs(), is_image)) return no_match();
  require_static_operands(node);
  if (node.op == Op::SELECT && node.input(In::condition)->rank() != node.input(In::data)->rank()) return no_match();
  Tensors inputs = merged_operands(node, b, 3);
  for (Tensor*& input : inputs) input = b.reshape(input, input->shape().widened(4));
  return b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

// PAD([5,3])  ->  RESHAPE(PAD([1,1,5,3]))
DEFINE_PATTERN(widen_to_rank_4, "Runs a padding or SOFTMAX of lower rank at rank 4",
               .ops = {Op::PAD, Op::PADV2, Op::MIRROR_PAD, Op::SOFTMAX}) {
  if (node.input()->rank() >= 4) return no_match();
  require_static_operands(node);
  Tensors inputs = node.inputs_with({{In::data, b.reshape(node.input(), node.input()->shape().widened(4))}});
  if (node.op != Op::SOFTMAX) {
    Integers paddings = constant_integers(node.input(In::paddings), "the paddings");
    paddings.insert(paddings.begin(), 8 - paddings.size(), 0);
    inputs[node.position(In::paddings)] = b.int32s(paddings, {4, 2});
  }
  return b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

}  // namespace opfit::transforms

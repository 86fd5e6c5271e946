#include <algorithm>

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"

// For backends that limit every axis but the first to 65,535 elements. The limit applies to the input of a RESHAPE too,
// so these patterns start from the tensor that the long one was reshaped from.
namespace opfit::transforms {
namespace {

constexpr Dim longest_inner_axis = 65535;

bool has_long_axis(const Tensor* x) {
  return x->rank() > 1 && std::ranges::max(x->shape().without(0)) > longest_inner_axis;
}

Tensor* reshaped_from_source(Builder& b, Tensor* x, const Shape& shape) {
  const Node* producer = x->producer();
  const bool is_view = producer != nullptr && producer->op == Op::RESHAPE && has_known_shape(*producer->input()) &&
                       producer->input()->quant() == x->quant();
  return b.reshape(is_view ? producer->input() : x, shape);
}

}  // namespace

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

// Splits the axis into blocks, and takes the first extreme value of the first block that has one:
//   SUM(ONE_HOT(ARG_MAX(REDUCE_MAX(blocks))) * (ARG_MAX(blocks) + the blocks' starts))
DEFINE_PATTERN(
    search_in_two_stages,
    "Splits ARG_MAX or ARG_MIN over more than 65,535 elements into two stages: within blocks, then across them",
    .exactness = Exactness::finite_inputs, .ops = {Op::ARG_MAX, Op::ARG_MIN}) {
  Tensor* x = node.input();
  if (!has_known_shape(*x) || !node.input(1)->is_plain_constant()) return no_match();
  const int axis = x->shape().axis(node.input(1)->value().integer());
  const Dim length = x->shape()[axis];
  if (length <= longest_inner_axis) return no_match();
  Dim block = longest_inner_axis;
  while (length % block != 0) --block;
  const Dim count = length / block;
  if (count > longest_inner_axis) return decline("an axis of ", length, " cannot be cut into equal blocks");

  const Shape shape{x->shape().elements(0, axis), count, block, x->shape().elements(axis + 1, x->rank())};
  Tensor* blocks = reshaped_from_source(b, x, shape);
  const auto search = [&](Tensor* values, int along) {
    return b.make(node.op, {values, b.int32(along)}, {{opt::output_type, DType::INT32}}, DType::INT32);
  };
  Tensor* best = b.make(node.op == Op::ARG_MAX ? Op::REDUCE_MAX : Op::REDUCE_MIN, {blocks, b.int32s({2})});
  Tensor* chosen =
      b.make(Op::ONE_HOT, {search(best, 1), b.int32(count), b.int32(1), b.int32(0)}, {{opt::axis, 1}}, DType::INT32);
  Integers starts;
  for (Dim start = 0; start < length; start += block) starts.push_back(start);
  Tensor* positions = b.add(search(blocks, 2), b.int32s(starts, {1, count, 1}));
  Tensor* index = b.make(Op::SUM, {b.mul(chosen, positions), b.int32s({1})});
  return b.replace(b.cast(b.reshape(index, node.output()->shape()), node.output()->dtype()));
}

}  // namespace opfit::transforms

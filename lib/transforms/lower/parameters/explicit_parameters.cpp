#include <algorithm>
#include <numeric>

#include "ops/layout/slicing.hpp"
#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

// Makes implicit parameters explicit (negative axes, sizes of -1, masks), for backends that misread them.
namespace opfit::transforms {
namespace {

bool has_fixed_parameters(const Node& node) {
  for (size_t i = 1; i < node.inputs().size(); ++i)
    if (!node.input(i)->is_plain_constant()) return false;
  return has_known_shape(*node.input());
}

bool is_int32_vector_of(const Tensor* parameter, const Integers& values) {
  return parameter != nullptr && parameter->is_plain_constant() && parameter->dtype() == DType::INT32 &&
         parameter->rank() == 1 && parameter->value().integers() == values;
}

}  // namespace

// SPLIT_V(x, {2, -1, 0})  ->  SPLIT_V(x, {2, 5}), if nothing reads the empty part
DEFINE_PATTERN(explicit_split_sizes, "Resolves a size of -1 in SPLIT_V, and removes unused empty outputs",
               .ops = {Op::SPLIT_V}) {
  if (!has_fixed_parameters(node) || std::ranges::min(node.input(1)->value().integers()) > 0) return no_match();
  const int axis = node.input()->shape().axis(node.input(2)->value().integer());
  Integers sizes;
  std::vector<Result> results;
  for (const Tensor* part : node.outputs()) {
    const Dim size = part->shape()[axis];
    if (size == 0 && part->is_used()) return decline("the part ", in_quotes(part->name), " is empty");
    if (size == 0) continue;
    sizes.push_back(size);
    results.push_back(Result::like(part));
  }
  if (sizes.empty()) return no_match();
  Tensors parts = b.make_all(Op::SPLIT_V, {node.input(), b.int32s(sizes), b.int32(axis)},
                             {{opt::num_splits, sizes.size()}}, results);
  for (size_t i = 0; i < node.outputs().size(); ++i)
    if (node.output(i)->shape()[axis] == 0) parts.insert(parts.begin() + static_cast<Dim>(i), nullptr);
  return b.replace(parts);
}

// x[::-2, None, -1]  ->  RESHAPE(STRIDED_SLICE(REVERSE_V2(x)))
DEFINE_PATTERN(
    slice_forwards,
    "Rewrites a slice as a STRIDED_SLICE without masks or negative numbers, using REVERSE_V2 for negative strides",
    .ops = {Op::SLICE, Op::STRIDED_SLICE}) {
  if (!has_fixed_parameters(node) || node.input()->rank() == 0) return no_match();
  Tensor* x = node.input();
  const auto operand = [&](size_t index) { return node.input(index)->value().integers(); };
  const ops::Slicing slicing = slicing_of(node);
  if (slicing.shape.elements() == 0 || x->rank() > 5) return no_match();
  Integers begins, ends, strides;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const auto [begin, count, step] = slicing.ranges[axis];
    if (step < 0) x = b.make(Op::REVERSE_V2, {x, b.int32s({axis})});
    begins.push_back(step < 0 ? x->shape()[axis] - 1 - begin : begin);
    strides.push_back(std::abs(step));
    ends.push_back(begins.back() + (count - 1) * strides.back() + 1);
  }
  if (node.op == Op::STRIDED_SLICE && begins == operand(1) && ends == operand(2) && strides == operand(3) &&
      node.options == Options("StridedSliceOptions", {}))
    return no_match();
  Tensor* part = b.make(Op::STRIDED_SLICE, {x, b.int32s(begins), b.int32s(ends), b.int32s(strides)}, {},
                        Result::like(node.output()));
  return b.replace(b.reshape(part, slicing.shape));
}

DEFINE_PATTERN(explicit_permutation, "Makes the negative axes of a TRANSPOSE non-negative", .ops = {Op::TRANSPOSE}) {
  if (!has_fixed_parameters(node)) return no_match();
  Integers order = node.input(1)->value().integers();
  if (order.empty() || std::ranges::min(order) >= 0) return no_match();
  for (int64_t& axis : order) axis = node.input()->shape().axis(axis);
  return b.replace(b.remake(node, {node.input(), b.int32s(order)}));
}

// LiteRT derives the multiplier from the shapes, so the stored one may be wrong.
DEFINE_PATTERN(explicit_depth_multiplier, "Sets depth_multiplier to the value that the shapes imply",
               .ops = {Op::DEPTHWISE_CONV_2D}) {
  if (!has_known_input_shapes(node) || node.input()->shape()[3] == 0) return no_match();
  const Dim multiplier = node.input(1)->shape()[3] / node.input()->shape()[3];
  if (multiplier == node.options[opt::depth_multiplier]) return no_match();
  return b.replace(b.remake(node, node.inputs(), {{opt::depth_multiplier, multiplier}}));
}

// LESS([2,3], [3])  ->  LESS([2,3], [1,3]);  SELECT([2], [2,3], [2,3])  ->  SELECT_V2([2,1], [2,3], [2,3])
DEFINE_PATTERN(align_condition_ranks, "Reshapes the operands of a comparison or selection to the same rank",
               .ops = {Op::EQUAL, Op::NOT_EQUAL, Op::LESS, Op::LESS_EQUAL, Op::GREATER, Op::GREATER_EQUAL, Op::SELECT,
                       Op::SELECT_V2}) {
  if (!has_known_input_shapes(node) || node.input(0)->rank() == node.input(1)->rank()) return no_match();
  Tensors inputs = node.inputs();
  int rank = 0;
  for (const Tensor* input : inputs) rank = std::max(rank, input->rank());
  if (node.op == Op::SELECT) {
    Shape rows = inputs[0]->shape();
    rows.resize(rank, 1);
    inputs[0] = b.reshape(inputs[0], rows);
  }
  for (Tensor*& input : inputs) input = b.reshape(input, input->shape().widened(rank));
  Tensor* y = b.make(node.op == Op::SELECT ? Op::SELECT_V2 : node.op, inputs, {}, Result::like(node.output()));
  return b.replace(b.reshape(y, node.output()->shape()));
}

DEFINE_PATTERN(transpose_one_adjoint, "Replaces adj_x with a TRANSPOSE in a BATCH_MATMUL that has both adj_x and adj_y",
               .ops = {Op::BATCH_MATMUL}) {
  if (!node.options[opt::adj_x] || !node.options[opt::adj_y] || !has_known_input_shapes(node)) return no_match();
  Integers order(node.input()->rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(order.size() - 2), order.back());
  return b.replace(b.remake(node, {b.transpose(node.input(0), order), node.input(1)}, {{opt::adj_x, false}}));
}

// RESHAPE(x, [-1]) -> RESHAPE(x, [n])
DEFINE_PATTERN(explicit_new_shape, "Gives RESHAPE its full output shape as an int32 vector", .ops = {Op::RESHAPE}) {
  const Tensor* given = node.optional_input(1);
  const Shape& shape = node.output()->shape();
  if (!has_known_input_shapes(node) || (given != nullptr && !given->is_constant())) return no_match();
  // A scalar's shape goes in the options alone, since some backends refuse an empty tensor.
  if (shape.empty())
    return given == nullptr ? no_match() : b.replace(b.remake(node, {node.input()}, {{opt::new_shape, Integers{}}}));
  if (is_int32_vector_of(given, shape)) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(shape)}, {{opt::new_shape, Integers(shape)}}));
}

// SUM(x, [[3, 1, -1]]) -> SUM(x, [1, 3])
DEFINE_PATTERN(distinct_reduced_axes, "Gives a reduction its axes as an int32 vector without duplicates",
               .ops = {Op::MEAN, Op::SUM, Op::REDUCE_MAX, Op::REDUCE_MIN}) {
  if (!has_known_input_shapes(node) || node.input()->rank() == 0 || !node.input(1)->is_plain_constant())
    return no_match();
  Integers axes = node.input(1)->value().integers();
  for (int64_t& axis : axes) axis = node.input()->shape().axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (is_int32_vector_of(node.input(1), axes)) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(axes)}));
}

// RESHAPE(x, [])  ->  SQUEEZE(x)
DEFINE_PATTERN(scalar_by_squeeze, "Replaces a RESHAPE to a scalar with SQUEEZE", .ops = {Op::RESHAPE}) {
  if (!has_known_shape(*node.input()) || !has_known_shape(*node.output()) || node.output()->rank() > 0)
    return no_match();
  return b.replace(b.make(Op::SQUEEZE, {node.input()}, {}, Result::like(node.output())));
}

// RESHAPE(x) with its shape in the options  ->  RESHAPE(x, shape)
DEFINE_PATTERN(reshape_with_shape_input, "Adds a shape input to a RESHAPE that has its shape only in its options",
               .ops = {Op::RESHAPE}) {
  const Integers shape = node.options[opt::new_shape];
  if (node.optional_input(1) != nullptr || shape.empty() || node.output()->rank() == 0) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(shape)}));
}

// LiteRT treats a missing options table as all zeros.
DEFINE_PATTERN(explicit_options, "Adds an options table to an operator that has none") {
  const ops::Definition* definition = ops::find_definition(node);
  if (node.options.table() != nullptr || definition == nullptr || definition->options_table.empty()) return no_match();
  const Options defaults(definition->options_table, {});
  if (defaults.values().empty()) return no_match();
  Settings zeros;
  for (size_t slot = 0; slot < defaults.values().size(); ++slot)
    if (std::holds_alternative<int64_t>(defaults.values()[slot]))
      zeros.emplace_back(opt::Field<int64_t>{defaults.table()->fields[slot].name}, 0);
  return b.replace(b.remake(node, node.inputs(), zeros));
}

// PAD(x, int64 paddings)  ->  PAD(x, int32 paddings)
DEFINE_PATTERN(int32_parameters, "Converts constant int64 axes, sizes and paddings to int32") {
  const ops::Definition* definition = ops::find_definition(node);
  if (definition == nullptr || node.op == Op::RANGE) return no_match();
  Tensors inputs = node.inputs();
  for (const size_t index : definition->shape_operands)
    if (const Tensor* given = node.optional_input(index);
        given != nullptr && given->is_plain_constant() && given->dtype() == DType::INT64)
      inputs[index] = b.int32s(given->value().integers(), given->shape());
  return inputs == node.inputs() ? no_match() : b.replace(b.remake(node, inputs));
}

DEFINE_PATTERN(lowest_version, "Gives an operator the lowest version that its types and options need") {
  if (ops::find_definition(node) == nullptr || node.version <= ops::version_for(node)) return no_match();
  return b.replace(b.remake(node, node.inputs()));
}

}  // namespace opfit::transforms

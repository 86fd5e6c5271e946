// AddV2                   ->  ADD
// MatMul(x, constant)     ->  FULLY_CONNECTED, after a TRANSPOSE if x is to be transposed
// MatMul, BatchMatMulV2   ->  BATCH_MATMUL
// SplitV(x, sizes, axis)  ->  SPLIT_V, with int32 sizes and axis
//
// TensorFlow accepts more types than LiteRT's builtins; such nodes are left unchanged. Unlike TensorFlow, ADD
// and FULLY_CONNECTED clamp an infinity to the largest finite value.
#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

using enum fb::TensorType;

constexpr int highest_batch_matmul_rank = 5;

Result same_as(const Tensor* output) { return Result::like(output).shaped(open_shape(output)); }

void require_plain(const Node& node, Op builtin, std::initializer_list<DType> types) {
  for (const Tensor* tensor : {node.input(In::lhs), node.input(In::rhs), node.output()}) {
    require(std::ranges::count(types, tensor->dtype()) > 0, builtin, " does not take plain ", tensor->dtype());
    require(is_float(tensor->dtype()) || !tensor->type.is_quantized(), "tensor ", in_quotes(tensor->name),
            " is quantised");
  }
}

Outcome replace_by_add(const Node& node, Builder& b) {
  require_plain(node, Op::ADD, {FLOAT32, INT16, INT32, INT64});
  return b.replace(b.make(Op::ADD, node.inputs(), {}, same_as(node.output())));
}

Tensor* with_one_batch_axis(Builder& b, Tensor* x, Shape full) {
  std::copy(x->shape().end() - 2, x->shape().end(), full.end() - 2);
  const Shape stack{full.elements(0, full.rank() - 2), full[full.rank() - 2], full.back()};
  if (x->shape().elements() == stack.elements(1, 3)) return b.reshape(x, stack.with(0, 1));
  return b.reshape(x->shape().elements() == full.elements() ? x : b.make(Op::BROADCAST_TO, {x, b.int32s(full)}), stack);
}

Outcome replace_by_batch_matmul(const Node& node, Builder& b) {
  require_plain(node, Op::BATCH_MATMUL, {FLOAT32});
  for (const Tensor* input : {node.input(In::lhs), node.input(In::rhs)}) {
    if (input->rank() < 2) return decline("the shape of tensor ", in_quotes(input->name), " is not known");
    if (input->shape().elements() == 0) return decline("an input is empty");
  }
  const Settings settings{{opt::adj_x, node.options[opt::adj_x]}, {opt::adj_y, node.options[opt::adj_y]}};
  if (node.output()->rank() <= highest_batch_matmul_rank)
    return b.replace(b.make(Op::BATCH_MATMUL, node.inputs(), settings, same_as(node.output())));
  require_static_operands(node);
  const Shape& shape = node.output()->shape();
  const Tensors stacks{with_one_batch_axis(b, node.input(In::lhs), shape),
                       with_one_batch_axis(b, node.input(In::rhs), shape)};
  return b.replace(b.reshape(b.make(Op::BATCH_MATMUL, stacks, settings), shape));
}

// Converts to int32. Throws for a constant that does not fit, which CAST would wrap around.
Tensor* narrowed(Builder& b, Tensor* x) {
  require(x->dtype() == INT32 || x->dtype() == INT64, "tensor ", in_quotes(x->name), " is ", x->dtype(),
          ", expected int32 or int64");
  return x->dtype() == INT64 && x->is_plain_constant() ? b.int32s(x->value().integers(), x->shape()) : b.cast(x, INT32);
}

}  // namespace

DEFINE_PATTERN(add_v2_of_integers, "Replaces AddV2 on integers with ADD", .custom_kind = "AddV2") {
  return is_float(node.input()->dtype()) ? no_match() : replace_by_add(node, b);
}

DEFINE_PATTERN(add_v2_of_floats, "Replaces AddV2 on floats with ADD", .exactness = Exactness::finite_inputs,
               .custom_kind = "AddV2") {
  return is_float(node.input()->dtype()) ? replace_by_add(node, b) : no_match();
}

DEFINE_PATTERN(matmul_by_constant, "Replaces MatMul with FULLY_CONNECTED if its right operand is constant",
               .exactness = Exactness::finite_inputs, .custom_kind = "MatMul") {
  Tensor *x = node.input(In::lhs), *weights = node.input(In::rhs);
  if (!weights->is_plain_constant() || weights->dtype() != FLOAT32) return no_match();
  require_plain(node, Op::FULLY_CONNECTED, {FLOAT32});
  if (x->shape().elements() == 0 || weights->shape().elements() == 0) return decline("an input is empty");
  if (node.options[opt::adj_x]) x = b.transpose(x, {1, 0});
  if (!node.options[opt::adj_y]) weights = b.transpose(weights, {1, 0});
  return b.replace(b.make(Op::FULLY_CONNECTED, {x, weights, nullptr}, {}, same_as(node.output())));
}

DEFINE_PATTERN(matmul, "Replaces MatMul with BATCH_MATMUL", .custom_kind = "MatMul") {
  return replace_by_batch_matmul(node, b);
}

DEFINE_PATTERN(batch_matmul_v2, "Replaces BatchMatMulV2 with BATCH_MATMUL", .custom_kind = "BatchMatMulV2") {
  return replace_by_batch_matmul(node, b);
}

DEFINE_PATTERN(split_v, "Replaces SplitV with SPLIT_V", .custom_kind = "SplitV") {
  Tensor *x = node.input(), *sizes = node.input(In::sizes);
  const std::initializer_list<DType> types{FLOAT32, INT8, UINT8, INT16, INT32, INT64};
  if (std::ranges::count(types, x->dtype()) == 0) return decline("SPLIT_V does not take ", x->dtype());
  if (has_known_shape(*sizes) && sizes->rank() != 1) return decline("the sizes have shape ", sizes->shape());
  std::vector<Result> parts;
  for (const Tensor* output : node.outputs()) parts.push_back(same_as(output));
  const Tensors inputs{x, narrowed(b, sizes), narrowed(b, node.input(In::axes))};
  return b.replace(b.make_all(Op::SPLIT_V, inputs, {{opt::num_splits, parts.size()}}, parts));
}

}  // namespace opfit::transforms

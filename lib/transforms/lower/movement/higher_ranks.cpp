#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

// For backends that have no scalars, and take some operands only as images.
namespace opfit::transforms {
namespace {

bool is_computed_scalar(const Tensor* x) { return x->rank() == 0 && !x->is_constant(); }

// Reading from before a RESHAPE to a scalar leaves that RESHAPE unused.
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

// RESHAPE(scalar)  ->  RESHAPE(EXPAND_DIMS(scalar))
DEFINE_PATTERN(scalar_by_expand_dims, "Replaces a RESHAPE of a scalar with EXPAND_DIMS", .ops = {Op::RESHAPE}) {
  if (!is_computed_scalar(node.input()) || node.output()->rank() == 0) return no_match();
  require_static_operands(node);
  Tensor* vector = b.make(Op::EXPAND_DIMS, {node.input(), b.int32(0)}, {}, Result::like(node.output()));
  return b.replace(b.reshape(vector, node.output()->shape()));
}

// CONCATENATION([1,1,8], [1,4,8])  ->  RESHAPE(CONCATENATION([1,1,1,8], [1,1,4,8]))
DEFINE_PATTERN(concatenate_at_rank_4, "Runs a CONCATENATION of real values that has a constant input at rank 4",
               .ops = {Op::CONCATENATION}) {
  const Shape& result = node.output()->shape();
  if (result.rank() >= 4 || !node.output()->type.is_real() || std::ranges::none_of(node.inputs(), &Tensor::is_constant))
    return no_match();
  require_static_operands(node);
  Tensors parts = node.inputs();
  for (Tensor*& part : parts) part = b.reshape(part, part->shape().widened(4));
  const int axis = result.axis(node.options[opt::axis]) + 4 - result.rank();
  return b.replace(b.reshape(b.remake(node, parts, {{opt::axis, axis}}).front(), result));
}

// SLICE([5,3])  ->  RESHAPE(STRIDED_SLICE([1,1,5,3]))
DEFINE_PATTERN(slice_at_rank_4, "Runs a forward slice of real values at rank 4",
               .ops = {Op::SLICE, Op::STRIDED_SLICE}) {
  Tensor* x = node.input();
  if (x->rank() >= 4 || !x->type.is_real()) return no_match();
  require_static_operands(node);
  Integers begins(4 - x->rank(), 0), ends(begins.size(), 1), strides(begins.size(), 1);
  for (const ops::AxisRange& range : slicing_of(node).ranges) {
    if (range.step < 1) return no_match();
    begins.push_back(range.begin);
    ends.push_back(range.begin + (range.count - 1) * range.step + 1);
    strides.push_back(range.step);
  }
  Tensor* part = b.make(Op::STRIDED_SLICE,
                        {b.reshape(x, x->shape().widened(4)), b.int32s(begins), b.int32s(ends), b.int32s(strides)});
  return b.replace(stored_as(b, part, node.output()));
}

// GATHER(table, ids)  ->  RESHAPE(EMBEDDING_LOOKUP(ids, table as rows)), with a TRANSPOSE unless the axis is the first
DEFINE_PATTERN(gather_as_embedding, "Replaces a GATHER from a constant float table with EMBEDDING_LOOKUP",
               .ops = {Op::GATHER}) {
  Tensor *table = node.input(0), *ids = node.input(1);
  if (!table->is_plain_constant() || table->dtype() != DType::FLOAT32 || ids->dtype() != DType::INT32 ||
      node.options[opt::batch_dims] != 0)
    return no_match();
  require_static_operands(node);
  const Shape view = table->shape().around(table->shape().axis(node.options[opt::axis]));
  const Dim count = ids->shape().elements();
  if (view[0] > 1) table = b.transpose(b.reshape(table, view), {1, 0, 2});
  Tensor* rows =
      b.make(Op::EMBEDDING_LOOKUP, {b.reshape(ids, {count}), b.reshape(table, {view[1], view[0] * view[2]})});
  if (view[0] > 1) rows = b.transpose(b.reshape(rows, {count, view[0], view[2]}), {1, 0, 2});
  return b.replace(b.reshape(rows, node.output()->shape()));
}

}  // namespace opfit::transforms

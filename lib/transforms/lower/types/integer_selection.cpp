// For backends that can select and move floats, but can only add, multiply and compare integers.
#include <algorithm>

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_plain_integer(const Tensor* x) { return x->dtype() == DType::INT32 || x->dtype() == DType::INT64; }

Tensor* integer_like(Builder& b, const Tensor* x, int64_t value) {
  return b.constant(Array::of_integers({x->dtype()}, {value}));
}

// One of the two products is 0, so nothing overflows.
Tensor* selected_by_arithmetic(Builder& b, Tensor* condition, Tensor* x, Tensor* y) {
  Tensor* takes_x = b.cast(condition, x->dtype());
  Tensor* takes_y = b.make(Op::SUB, {integer_like(b, x, 1), takes_x});
  return b.make(Op::ADD, {b.mul(takes_x, x), b.mul(takes_y, y)});
}

std::vector<Op> with_arg_extremes(std::vector<Op> operators) {
  operators.insert(operators.end(), {Op::ARG_MAX, Op::ARG_MIN});
  return operators;
}

}  // namespace

// SELECT(c, x, y)  ->  c * x + (1 - c) * y
DEFINE_PATTERN(select_by_arithmetic,
               "Replaces an int32 or int64 SELECT, MAXIMUM, MINIMUM or ABS with c * x + (1 - c) * y",
               .ops = {Op::SELECT, Op::SELECT_V2, Op::MAXIMUM, Op::MINIMUM, Op::ABS}) {
  if (!is_plain_integer(node.output()) || !has_known_input_ranks(node)) return no_match();
  Tensor* x = node.input();
  if (node.op == Op::SELECT || node.op == Op::SELECT_V2) {
    if (node.op == Op::SELECT && x->rank() == 1 && node.input(1)->rank() > 1)
      x = b.reshape(x, Shape(node.input(1)->rank(), 1).with(0, open_shape(x)[0]));
    return b.replace(selected_by_arithmetic(b, x, node.input(1), node.input(2)));
  }
  Tensor* y = node.op == Op::ABS ? b.make(Op::NEG, {x}) : node.input(1);
  Tensor* x_wins = b.make(node.op == Op::MINIMUM ? Op::LESS : Op::GREATER, {x, y}, {}, DType::BOOL);
  return b.replace(selected_by_arithmetic(b, x_wins, x, y));
}

// OP(bool)  ->  CAST(OP(CAST(bool) as float32))
DEFINE_PATTERN(bool_as_float, "Runs a data movement operator, ARG_MAX or ARG_MIN on bool values in float32",
               .ops = with_arg_extremes(ops::operators_with(ops::moves_values))) {
  const bool searches = node.op == Op::ARG_MAX || node.op == Op::ARG_MIN;
  if ((searches ? node.input() : node.output())->dtype() != DType::BOOL) return no_match();
  Tensors inputs = node.inputs();
  for (Tensor*& input : std::span(inputs).subspan(node.op == Op::SELECT || node.op == Op::SELECT_V2 ? 1 : 0))
    if (input != nullptr && input->dtype() == DType::BOOL) input = b.cast(input, DType::FLOAT32);
  if (searches) return b.replace(b.remake(node, inputs));
  Tensors results = b.make_all(node, inputs, std::vector<Result>(node.outputs().size(), DType::FLOAT32));
  for (Tensor*& result : results) result = b.cast(result, DType::BOOL);
  return b.replace(results);
}

}  // namespace opfit::transforms

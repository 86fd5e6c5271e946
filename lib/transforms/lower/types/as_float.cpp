// Runs operators on bool or integer values in float32, where that is exact.
#include <algorithm>
#include <span>

#include "transforms/builders/indices.hpp"
#include "transforms/lower/types/value_range.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Runs the node on inputs that were cast to float32, and casts its results back, unless they are indices.
Outcome replace_by_cast_floats(const Node& node, Builder& b, const Tensors& inputs) {
  if (is_arg_min_max(node)) return b.replace(b.remake(node, inputs));
  Tensors results = b.make_all(node, inputs, std::vector<Result>(node.outputs().size(), DType::FLOAT32));
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.cast(results[i], node.output(i)->dtype());
  return b.replace(results);
}

std::vector<Op> with_arg_extremes(std::vector<Op> operators) {
  operators.insert(operators.end(), {Op::ARG_MAX, Op::ARG_MIN});
  return operators;
}

// Up to this, the backend's floats hold every integer, and the floor of a quotient is right as well.
int64_t max_float_integer(const Builder& b) { return b.float_format().max_integer / 2; }

bool is_small(const Builder& b, std::optional<ValueRange> range) {
  return range && std::max(-range->min, range->max) <= max_float_integer(b);
}

std::vector<Op> exact_on_small_integers() {
  std::vector<Op> all = ops::operators_with(ops::moves_values | ops::selects_extreme | ops::compares_values);
  all.insert(all.end(), {Op::NEG, Op::SUM, Op::FLOOR_DIV, Op::FLOOR_MOD});
  return all;
}

}  // namespace

// OP(bool)  ->  CAST(OP(CAST(bool) as float32))
DEFINE_PATTERN(bool_as_float, "Runs a data movement operator, ARG_MAX or ARG_MIN on bool values in float32",
               .ops = with_arg_extremes(ops::operators_with(ops::moves_values))) {
  if ((is_arg_min_max(node) ? node.input() : node.output())->dtype() != DType::BOOL) return no_match();
  Tensors inputs = node.inputs();
  for (Tensor*& input : std::span(inputs).subspan(node.position(In::data)))
    if (input != nullptr && input->dtype() == DType::BOOL) input = b.cast(input, DType::FLOAT32);
  return replace_by_cast_floats(node, b, inputs);
}

// OP(bytes)  ->  CAST(OP(CAST(bytes))), in float, which holds each of them exactly
DEFINE_PATTERN(plain_bytes_as_float, "Runs an operator that selects among bool or unquantised 8-bit values in float",
               .ops = {Op::MAX_POOL_2D, Op::ARG_MAX, Op::ARG_MIN, Op::SPLIT, Op::SPLIT_V, Op::RESIZE_NEAREST_NEIGHBOR,
                       Op::SPACE_TO_DEPTH, Op::DEPTH_TO_SPACE, Op::CONCATENATION, Op::GATHER, Op::RESHAPE, Op::SLICE,
                       Op::TRANSPOSE}) {
  Tensors inputs = node.inputs();
  const Tensor* data = node.input(In::data);
  if (bit_width(data->dtype()) != 8 || !data->quant().empty()) return no_match();
  if (node.options.activation() != Activation::NONE) return no_match();
  for (Tensor*& input : inputs)
    if (input != nullptr && input->dtype() == data->dtype()) input = b.cast(input, DType::FLOAT32);
  return replace_by_cast_floats(node, b, inputs);
}

// OP(int32)  ->  CAST(OP(CAST(int32) as float32))
DEFINE_PATTERN(
    integers_as_float,
    "Runs an int32 operator in float32 if its values provably stay within 2^23, or 1,024 for a float16 target",
    .ops = exact_on_small_integers()) {
  const bool is_result_wide = node.output()->dtype() == DType::INT32 && !ops::has_trait(node, ops::compares_values);
  Tensors inputs = node.inputs();
  const size_t first = node.position(In::data);
  const size_t count = ops::value_inputs(node).size();
  if (inputs.at(first)->dtype() != DType::INT32 || node.options.activation() != Activation::NONE) return no_match();
  for (size_t i = first; i < first + count; ++i) {
    Tensor*& value = inputs.at(node.op == Op::PADV2 && i > 0 ? node.position(In::value) : i);
    if (!is_small(b, range_of(value))) return decline(in_quotes(value->name), " may exceed ", max_float_integer(b));
    value = b.cast(value, DType::FLOAT32);
  }
  if (!is_result_wide) return b.replace(b.remake(node, inputs));
  if (!is_small(b, true_range(node))) return decline("the result may exceed ", max_float_integer(b));
  return replace_by_cast_floats(node, b, inputs);
}

}  // namespace opfit::transforms

#include <algorithm>

#include "transforms/lower/types/value_range.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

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

// OP(int32)  ->  CAST(OP(CAST(int32) as float32))
DEFINE_PATTERN(
    integers_as_float,
    "Runs an int32 operator in float32 if its values provably stay within 2^23, or 1,024 for a float16 target",
    .ops = exact_on_small_integers()) {
  const bool is_result_wide = node.output()->dtype() == DType::INT32 && !ops::has_trait(node, ops::compares_values);
  Tensors inputs = node.inputs();
  const size_t first = ops::find_definition(node)->data_operand;
  const size_t count = ops::value_inputs(node).size();
  if (inputs.at(first)->dtype() != DType::INT32 || node.options.activation() != Activation::NONE) return no_match();
  for (size_t i = first; i < first + count; ++i) {
    Tensor*& value = inputs.at(node.op == Op::PADV2 && i > 0 ? 2 : i);
    if (!is_small(b, range_of(value))) return decline(in_quotes(value->name), " may exceed ", max_float_integer(b));
    value = b.cast(value, DType::FLOAT32);
  }
  if (!is_result_wide) return b.replace(b.remake(node, inputs));
  if (!is_small(b, true_range(node))) return decline("the result may exceed ", max_float_integer(b));
  Tensors results = b.make_all(node, inputs, std::vector<Result>(node.outputs().size(), DType::FLOAT32));
  for (Tensor*& result : results) result = b.cast(result, DType::INT32);
  return b.replace(results);
}

}  // namespace opfit::transforms

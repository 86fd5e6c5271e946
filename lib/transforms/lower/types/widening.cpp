// Runs operators that only select among bool or 8-bit values in a wider type.

#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SELECT(c, x, y)  ->  CAST(SELECT(c, CAST(x), CAST(y))); quantised values go through float instead
DEFINE_PATTERN(select_wider_values,
               "Runs a selection among bool or 8-bit values in int32, or in float if they are quantised",
               .ops = {Op::SELECT, Op::SELECT_V2}) {
  const Tensor* y = node.output();
  if (bit_width(y->dtype()) != 8) return no_match();
  if (node.input(1)->quant() != y->quant() || node.input(2)->quant() != y->quant())
    return decline("the values are quantised differently");
  const bool is_plain = y->quant().empty();
  if (!is_plain && (!is_integer(y->dtype()) || !has_moderate_scale(y))) return decline("the values have ", y->quant());
  const auto widened = [&](Tensor* x) {
    return is_plain ? b.cast(x, DType::INT32) : b.make(Op::DEQUANTIZE, {x}, {}, DType::FLOAT32);
  };
  const Tensors inputs{node.input(0), widened(node.input(1)), widened(node.input(2))};
  Tensor* chosen = b.make(node.op, inputs, {}, inputs[1]->dtype());
  return b.replace(is_plain ? b.cast(chosen, y->dtype()) : b.make(Op::QUANTIZE, {chosen}, {}, Result::like(y)));
}

// OP(bytes)  ->  CAST(OP(CAST(bytes))), in float, which holds each of them exactly
DEFINE_PATTERN(plain_bytes_as_float, "Runs an operator that selects among bool or unquantised 8-bit values in float",
               .ops = {Op::MAX_POOL_2D, Op::ARG_MAX, Op::ARG_MIN, Op::SPLIT, Op::SPLIT_V, Op::RESIZE_NEAREST_NEIGHBOR,
                       Op::SPACE_TO_DEPTH, Op::DEPTH_TO_SPACE, Op::CONCATENATION, Op::GATHER, Op::RESHAPE, Op::SLICE,
                       Op::TRANSPOSE}) {
  Tensors inputs = node.inputs();
  const Tensor* data = inputs.at(node.op == Op::SPLIT ? 1 : 0);
  if (bit_width(data->dtype()) != 8 || !data->quant().empty()) return no_match();
  if (node.options.activation() != Activation::NONE) return no_match();
  for (Tensor*& input : inputs)
    if (input != nullptr && input->dtype() == data->dtype()) input = b.cast(input, DType::FLOAT32);
  const bool searches = node.op == Op::ARG_MAX || node.op == Op::ARG_MIN;
  Tensors results = searches ? b.remake(node, inputs)
                             : b.make_all(node, inputs, std::vector<Result>(node.outputs().size(), DType::FLOAT32));
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.cast(results[i], node.output(i)->dtype());
  return b.replace(results);
}

}  // namespace opfit::transforms

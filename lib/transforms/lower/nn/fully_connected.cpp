#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

DEFINE_PATTERN(flatten_fully_connected,
               "Flattens the input of FULLY_CONNECTED to a matrix, and reshapes the result back",
               .ops = {Op::FULLY_CONNECTED}) {
  const Dim depth = node.input(In::weights)->shape()[1];
  const Shape matrix{node.input()->is_static() ? node.input()->shape().elements() / depth : dynamic_dim, depth};
  if (open_shape(node.input()) == matrix || node.outputs().size() != 1) return no_match();
  Tensor* y = b.remake(node, {{In::data, b.reshape(node.input(), matrix)}}, {{opt::keep_num_dims, false}}).front();
  return b.replace(b.reshape(y, open_shape(node.output())));
}

// FULLY_CONNECTED(x, w, bias)  ->  RESHAPE, 1x1 CONV_2D, RESHAPE
DEFINE_PATTERN(fully_connected_as_conv, "Replaces an int8 FULLY_CONNECTED with a 1x1 CONV_2D",
               .exactness = Exactness::within_rounding, .ops = {Op::FULLY_CONNECTED}) {
  const Tensor* weights = node.input(In::weights);
  if (node.input()->dtype() != DType::INT8 || weights->dtype() != DType::INT8 || node.outputs().size() != 1)
    return no_match();
  if (!weights->is_plain_constant()) return decline("the weights are not a plain constant");
  if (weights->quant().zero_point() != 0) return decline("the weights have a zero point other than 0");
  return b.replace(by_pointwise_convolution(b, node, true));
}

// FULLY_CONNECTED(float x, int8 weights with a scale for each row)  ->  RESHAPE, 1x1 CONV_2D, RESHAPE
DEFINE_PATTERN(dynamic_range_as_conv,
               "Replaces a dynamic-range FULLY_CONNECTED that has a scale for each channel with a 1x1 CONV_2D, which "
               "keeps the int8 weights, and on a CPU rounds its input with a zero point",
               .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true},
               .ops = {Op::FULLY_CONNECTED}) {
  if (!has_dynamic_range_per_channel(node)) return no_match();
  require_static_operands(node);
  return b.replace(by_pointwise_convolution(b, node, true));
}

}  // namespace opfit::transforms

// Convolutions and poolings that follow a PAD or PADV2.
#include <algorithm>
#include <cfloat>
#include <span>

#include "ops/activation.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool clamps_at_zero(const Node& node) {
  switch (node.op) {
    case Op::RELU:
    case Op::RELU6:
    case Op::RELU_0_TO_1:
      return true;
    case Op::CONV_2D:
    case Op::DEPTHWISE_CONV_2D:
    case Op::TRANSPOSE_CONV:
    case Op::FULLY_CONNECTED:
    case Op::MAX_POOL_2D:
    case Op::AVERAGE_POOL_2D:
    case Op::ADD:
    case Op::SUB:
    case Op::MUL:
      return node.options.activation() == Activation::RELU || node.options.activation() == Activation::RELU6;
    default:
      return false;
  }
}

// Looks back through a few operators whose output values are a subset of their input's.
bool is_never_negative(const Tensor* x, int max_depth = 8) {
  if (x->type.is_quantized() && x->quant().zero_point() == ops::range_of(x->dtype()).min) return true;
  const Node* producer = x->producer();
  if (producer == nullptr || max_depth == 0) return false;
  if (clamps_at_zero(*producer)) return true;
  const Tensors values = ops::value_inputs(*producer);
  return ops::has_trait(*producer, ops::moves_values | ops::selects_extreme) && values.size() == 1 &&

         values[0]->quant() == x->quant() && is_never_negative(values[0], max_depth - 1);
}

}  // namespace

// MAX_POOL_2D(PADV2(x, -infinity))  ->  MAX_POOL_2D(x) with SAME padding; or MAX_POOL_2D(PAD(x)) if zeros never win
DEFINE_PATTERN(fold_lowest_pad,
               "Folds a PADV2 of the lowest value into the MAX_POOL_2D after it, or makes it a PAD if zeros cannot "
               "change the maxima",
               .ops = {Op::MAX_POOL_2D}) {
  const Node* pad = node.input()->producer();
  if (pad == nullptr || pad->op != Op::PADV2 || node.options[opt::padding] != Padding::VALID) return no_match();
  Tensor* x = pad->input();
  if (x->rank() != 4 || x->is_dynamic(1) || x->is_dynamic(2) || x->shape().elements() == 0 ||
      x->quant() != node.input()->quant() || !pad->input(In::paddings)->is_plain_constant() ||
      !pad->input(In::value)->is_plain_constant())
    return no_match();
  const double lowest = is_float(x->dtype()) ? -FLT_MAX : static_cast<double>(ops::range_of(x->dtype()).min);
  if (!(pad->input(In::value)->value().real() <= lowest)) return no_match();
  const Settings same{{opt::padding, Padding::SAME}};
  const auto [rows, columns] = ops::Window::of_pool(x->shape(), node.options.with(same));
  const Shape amounts(pad->input(In::paddings)->value().integers());
  if (amounts == Shape(paddings_of({rows, columns}))) return b.replace(b.remake(node, {x}, same));
  const bool has_data_in_each_window = std::max({amounts[0], amounts[1], amounts[6], amounts[7]}) == 0 &&
                                       std::max(amounts[2], amounts[3]) < rows.size &&
                                       std::max(amounts[4], amounts[5]) < columns.size;
  if (!has_data_in_each_window || !is_never_negative(x)) return no_match();
  return b.replace(b.remake(node, {b.make(Op::PAD, {x, pad->input(In::paddings)})}));
}

// OP(PAD(x)) with VALID padding  ->  OP(x) with SAME padding
DEFINE_PATTERN(fold_pad,
               "Folds a PAD that equals SAME padding into the next convolution, or into a MAX_POOL_2D if zeros cannot "
               "change the maxima",
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::MAX_POOL_2D}) {
  const Node* pad = node.input()->producer();
  if (pad == nullptr || pad->op != Op::PAD || node.options[opt::padding] != Padding::VALID) return no_match();
  Tensor* x = pad->input();
  if (x->rank() != 4 || x->is_dynamic(1) || x->is_dynamic(2) || x->shape().elements() == 0 ||
      x->quant() != node.input()->quant() || !pad->input(In::paddings)->is_plain_constant())
    return no_match();

  const bool pools = node.op == Op::MAX_POOL_2D;
  if (!pools && (!node.input(In::weights)->is_static() || node.input(In::weights)->rank() != 4)) return no_match();
  const Settings same{{opt::padding, Padding::SAME}};
  const Options options = node.options.with(same);
  const ops::Window window = pools ? ops::Window::of_pool(x->shape(), options)
                                   : ops::Window::of(x->shape(), options, node.input(In::weights)->shape()[1],
                                                     node.input(In::weights)->shape()[2]);
  if (pad->input(In::paddings)->value().integers() != paddings_of(window)) return no_match();
  // SAME skips the cells that PAD fills with zeros, and a zero would beat negative data.
  if (pools && !is_never_negative(x) && !(clamps_at_zero(node) && x->quant() == node.output()->quant()))
    return no_match();

  return b.replace(b.remake(node, {{In::data, x}}, same));
}

// OP(PAD(x))  ->  OP(PAD(x) * 1), for a backend that would merge the two wrongly
DEFINE_PATTERN(keep_padding_apart,
               "Puts a MUL by 1 between a padding and a pooling, or between a PADV2 and a layer or ADD",
               .ops = {Op::MAX_POOL_2D, Op::AVERAGE_POOL_2D, Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED,
                       Op::BATCH_MATMUL, Op::ADD}) {
  const bool pools = node.op == Op::MAX_POOL_2D || node.op == Op::AVERAGE_POOL_2D;
  Tensors inputs = node.inputs();
  for (Tensor*& input : std::span(inputs).first(node.op == Op::ADD ? 2 : 1)) {
    const Node* source = input->producer();
    if (source == nullptr || input->dtype() != DType::FLOAT32) continue;
    const bool may_pad_with_zeros = source->op == Op::PAD || source->op == Op::CONCATENATION;
    const bool reshapes = source->op == Op::RESHAPE;
    const Node* earlier = reshapes ? source->input()->producer() : source;
    if ((earlier != nullptr && earlier->op == Op::PADV2) || (pools && (may_pad_with_zeros || reshapes)))
      input = b.mul(input, b.scalar(1));
  }
  return inputs == node.inputs() ? no_match() : b.replace(b.remake(node, inputs));
}

}  // namespace opfit::transforms

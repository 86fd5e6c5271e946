#include "targets/rules.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "ops/weights.hpp"
#include "targets/gpu/gpu.hpp"

// The accelerator sees every tensor as [batch, height, width, channels]. The first axis is always the batch, and from
// rank 2 on the last is the channels. Most of its faults come from a batch that it did not expect.
namespace opfit::targets::gpu {
namespace {

using enum fb::BuiltinOperator;

Finding only_constants(const Node& node) {
  const bool takes_any =
      is_among(node.op, {GATHER, EMBEDDING_LOOKUP, CONCATENATION, PACK}) || ops::has_trait(node, ops::elementwise);
  const auto is_computed = [](const Tensor* x) { return x != nullptr && !is_fixed(x); };
  const bool has_one = takes_any && node.op != PRELU ? std::ranges::any_of(node.inputs(), is_computed)
                                                     : is_computed(node.input(In::data));
  return finding_when(!has_one, in_quotes(node.input(In::data)->name), " is constant");
}

Finding stray_scales(const Node& node) {
  const bool has_weights = definition_of(node).weights_operand && node.op != BATCH_MATMUL && node.op != PRELU;
  return find_in_operands(node, [&](const Tensor& x) {
    return finding_when(x.type.is_quantized() && x.quant().is_per_channel() && !(has_weights && x.is_constant()),
                        "is per channel");
  });
}

Finding computed_weights(const Node& node) {
  for (size_t i = 1; i < node.inputs().size(); ++i)
    if (const Tensor* x = node.optional_input(i); x != nullptr && x != node.input(In::data) && !is_fixed(x))
      return cat(in_quotes(x->name), " is computed");
  return std::nullopt;
}

Finding odd_operand_shapes(const Node& node) {
  const Tensor* left = node.input(In::lhs);
  const Tensor* right = node.input(In::rhs);
  if (left == right) return finding_when(node.op != ADD && node.op != MUL, "both are ", in_quotes(left->name));
  const Shape& result = node.output()->shape();
  const auto shapes = [&](bool is_wrong) {
    return finding_when(is_wrong, "they are ", left->shape(), " and ", right->shape());
  };
  if (!is_fixed(left) && !is_fixed(right)) return shapes(left->rank() != right->rank());
  const Shape& constant = (is_fixed(left) ? left : right)->shape();
  if ((is_fixed(left) ? right : left)->shape() != result) return shapes(true);
  if (left->dtype() == DType::BOOL) return shapes(constant != result || constant.elements() == 1);
  if (constant.elements() == 1) return std::nullopt;
  if (left->dtype() == DType::INT32) return shapes(constant.rank() != 4 || result.rank() != 4);
  if (constant.elements() == constant.back()) return shapes(result.rank() < 2);
  return shapes(constant.widened(4)[0] != 1 || (result.rank() < 4 && (result.rank() < 3 || result[0] != 1)));
}

Finding odd_choices(const Node& node) {
  const Shape& result = node.output()->shape();
  return find_in_operands(node, [&](const Tensor& x) {
    const bool is_scalar =
        is_fixed(&x) && x.rank() == 0 && &x != node.input(In::condition) && x.dtype() == DType::FLOAT32;
    const bool is_whole = x.shape() == result && (!is_fixed(&x) || (result.rank() == 4 && result[0] == 1));
    return finding_when(!is_scalar && !is_whole, "is ", x.shape(), " for a result of ", result);
  });
}

// The accelerator runs a quantised 1x1 CONV_2D as a FULLY_CONNECTED, and a 1x1 depthwise one as a MUL.
Finding misread_pointwise_filter(const Node& node) {
  const Shape& filter = node.input(In::weights)->shape();
  const Shape& image = node.input()->shape();
  if (filter[1] != 1 || filter[2] != 1) return std::nullopt;
  if (node.op == DEPTHWISE_CONV_2D) return finding_when(filter[3] != image[3], "it has a depth multiplier");
  if (is_float(node.input(In::weights)->dtype()) || node.input(In::weights)->dtype() == DType::UINT8)
    return std::nullopt;
  if (filter[3] != image[3]) return "it has groups";
  return finding_when(node.output()->shape().with(3, image[3]) != image, "it has a stride");
}

Finding unflattened_input(const Node& node) {
  const Shape& x = node.input()->shape();
  const bool keeps_rows =
      x.rank() >= 2 && x.back() == node.input(In::weights)->shape()[1] && node.output()->rank() == x.rank();
  return finding_when(!keeps_rows, "it maps ", x, " to ", node.output()->shape());
}

Finding unequal_batches(const Node& node) {
  const Shape& left = node.input(In::lhs)->shape();
  const Shape& right = node.input(In::rhs)->shape();
  if (is_fixed(node.input(In::rhs)) && right.rank() == 2) return std::nullopt;
  const bool agrees = left.rank() == 4 && right.rank() == 4 && left[0] == right[0] && left[1] == right[1];
  return finding_when(!agrees, "they are ", left, " and ", right);
}

Finding odd_transposed_size(const Node& node) {
  const Shape& filter = node.input(In::weights)->shape();
  const bool is_same = node.options[opt::padding] == Padding::SAME;
  for (const int axis : {1, 2}) {
    const Dim stride = node.options[axis == 1 ? opt::stride_h : opt::stride_w];
    if (filter[axis] < stride) return cat("the filter is ", filter[axis], " for a stride of ", stride);
    // The accelerator derives SAME padding from the input's size, where the output's is needed.
    const Dim input = node.input(In::data)->shape()[axis], overhang = filter[axis] - stride;
    const bool is_shifted = is_same && (filter[axis] - 1 - (input - 1) % stride) / 2 != overhang / 2;
    if (is_shifted || node.output()->shape()[axis] != input * stride + (is_same ? 0 : overhang))
      return cat("it maps ", node.input(In::data)->shape(), " to ", node.output()->shape());
  }
  return std::nullopt;
}

Finding odd_slopes(const Node& node) {
  const Shape& x = node.input()->shape();
  const Shape& slopes = node.input(In::rhs)->shape();
  const bool is_per_channel = x.rank() >= 2 && slopes.rank() >= 1 && slopes.rank() <= x.rank() &&
                              slopes.elements() == x.back() && slopes.back() == x.back();
  return finding_when(!is_per_channel, "they are ", slopes, " for an input of ", x);
}

Finding odd_indices(const Node& node) {
  if (node.options[opt::batch_dims] != 0) return "it has batch_dims";
  return finding_when(node.input(In::indices)->rank() != 1 || node.input(In::indices)->dtype() != DType::INT32,
                      "they are ", node.input(In::indices)->type);
}

// Channels are stored in fours, and these operators also read the padding of the last four.
Finding spare_channels(const Node& node) {
  const Shape& shape = node.input()->shape();
  if (shape.rank() < 2 || shape.back() % 4 == 0) return std::nullopt;
  return finding_when(std::ranges::count(constant_axes(node), shape.rank() - 1) > 0, "it has ", shape.back());
}

Finding repeated_input(const Node& node) {
  Tensors inputs = node.inputs();
  std::ranges::sort(inputs, {}, &Tensor::id);
  const auto twice = std::ranges::adjacent_find(inputs);
  return twice != inputs.end() ? Finding(cat("it reads ", in_quotes((*twice)->name), " twice")) : std::nullopt;
}

// The accelerator merges a PAD into the pooling's own padding, so the padded values are ignored.
Finding pooling_of_padding(const Node& node) {
  const Node* source = source_of(node.input());
  if (source == nullptr || node.input()->type.is_quantized()) return std::nullopt;
  const bool joins_constant =
      source->op == CONCATENATION && source->inputs().size() == 2 && std::ranges::any_of(source->inputs(), is_fixed);
  return finding_when(source->op == PAD || source->op == PADV2 || joins_constant, "it comes from ", source->label());
}

}  // namespace

bool expands_half_weights(const Node& node) {
  if (node.op != DEQUANTIZE || node.input()->dtype() != DType::FLOAT16 || !node.input()->is_plain_constant())
    return false;
  const auto is_weight = [](const Use& use) {
    const Op op = use.node->op;
    if (ops::is_layer(*use.node)) return !use.is(In::data);
    return (op == PRELU || op == ADD || op == MUL) && use.is(In::rhs);
  };
  const std::vector<Use>& uses = node.output()->uses();
  return !node.output()->is_exposed() && uses.size() <= 64 && std::ranges::all_of(uses, is_weight);
}

bool is_fixed(const Tensor* x) {
  return x->is_constant() || (x->producer() != nullptr && expands_half_weights(*x->producer()));
}

const Node* source_of(const Tensor* x) {
  constexpr int max_reshapes = 4;
  for (int i = 0; i < max_reshapes && x->producer() != nullptr && x->producer()->op == RESHAPE; ++i)
    x = x->producer()->input();
  return x->producer();
}

Finding encoded_operand(const Node& node) {
  const Tensor* weights =
      node.op == FULLY_CONNECTED && node.input()->dtype() == DType::FLOAT32 ? node.input(In::weights) : nullptr;
  const bool takes_blocks =
      weights != nullptr && weights->dtype() == DType::INT4 && ops::blocks_of(*weights) != nullptr;
  if (takes_blocks) std::ignore = ops::BlockwiseMatrix(*weights);  // which refuses other layouts
  return find_in_operands(node,
                          [&](const Tensor& x) { return takes_blocks && &x == weights ? Finding() : encoded_data(x); });
}

std::vector<Rule> accelerator_rules() {
  using enum FailureMode;
  return {
      rule("dense", {},
           "tensors must be dense and stored in the file; only a float FULLY_CONNECTED may have blockwise int4 weights",
           encoded_operand),
      rule("computed-input", {}, "the data must not all be constant", only_constants),
      rule("per-tensor", {}, "only constant weights and biases may be quantised per channel", stray_scales),
      rule("stored-weights", {CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, FULLY_CONNECTED, PRELU}, wrong_results,
           "the weights and the bias must be constant", computed_weights),
      rule("operand-shapes",
           {ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, POW, SQUARED_DIFFERENCE, FLOOR_DIV, FLOOR_MOD, ATAN2, LOGICAL_AND,
            LOGICAL_OR, EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL},
           wrong_results,
           "computed operands must differ and have one rank; a constant must be a scalar, a vector of channels or an "
           "image with a batch of 1, and must not widen the result",
           odd_operand_shapes),
      rule("choice-shapes", {SELECT, SELECT_V2},
           "each operand must have the result's shape, or be a float scalar constant; another constant must be an "
           "image with a batch of 1",
           odd_choices),
      rule("pointwise-filter", {CONV_2D, DEPTHWISE_CONV_2D}, wrong_results,
           "a 1x1 filter must have no depth multiplier, and in an int8 CONV_2D no stride or groups",
           misread_pointwise_filter),
      rule("matrix-input", {FULLY_CONNECTED}, wrong_results, "the result must keep the input's leading axes",
           unflattened_input),
      rule("matrix-batches", {BATCH_MATMUL},
           "the operands must have rank 4 and the same batch axes, unless the right one is a constant matrix",
           unequal_batches),
      rule("transposed-size", {TRANSPOSE_CONV}, wrong_results,
           "the filter must cover the stride, the result must have the full size, and SAME padding must start alike "
           "for the input and the result",
           odd_transposed_size),
      rule("slope-shape", {PRELU}, "there must be one slope for each channel", odd_slopes),
      rule("vector-indices", {GATHER}, "the indices must be an int32 vector", odd_indices),
      rule("plain-slice", {STRIDED_SLICE},
           "the slice must keep every axis, and go forwards between bounds that lie within it",
           [](const Node& node) { return finding_when(!is_plain_slice(node), "it does not"); }),
      rule("spare-channels", {ARG_MAX, REVERSE_V2}, wrong_results,
           "to work along the last axis, its length must be a multiple of 4", spare_channels),
      rule("unused-part", {SPLIT, SPLIT_V, UNPACK}, fails_to_load, "every output must be used", unused_output),
      rule("distinct-inputs", {PACK, SELECT, SELECT_V2}, fails_to_load, "the inputs must be different tensors",
           repeated_input),
      rule("batch-padding", {PAD, PADV2, MIRROR_PAD}, wrong_results, "the batch must not be padded",
           [](const Node& node) {
             return finding_when(node.input()->rank() == 4 && node.input()->shape()[0] != node.output()->shape()[0],
                                 "it is");
           }),
      rule("padded-pool", {MAX_POOL_2D, AVERAGE_POOL_2D}, wrong_results,
           "a float input must not come straight from a padding", pooling_of_padding),
  };
}

}  // namespace opfit::targets::gpu

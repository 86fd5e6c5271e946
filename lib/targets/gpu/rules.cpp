#include "targets/rules.hpp"

#include <algorithm>

#include "ops/window.hpp"
#include "targets/gpu/gpu.hpp"

// The accelerator sees every tensor as [batch, height, width, channels]. The first axis is always the batch, and from
// rank 2 on the last is the channels. Most of its faults come from a batch that it did not expect.
namespace opfit::targets::gpu {
namespace {

using enum fb::BuiltinOperator;

Finding only_constants(const Node& node) {
  const bool takes_any = node.op == GATHER || node.op == EMBEDDING_LOOKUP || node.op == CONCATENATION ||
                         node.op == PACK || ops::has_trait(node, ops::elementwise);
  const auto is_computed = [](const Tensor* x) { return x != nullptr && !is_fixed(x); };
  const bool has_one =
      takes_any && node.op != PRELU ? std::ranges::any_of(node.inputs(), is_computed) : is_computed(data_of(node));
  return finding_when(!has_one, in_quotes(data_of(node)->name), " is constant");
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
    if (const Tensor* x = node.optional_input(i); x != nullptr && x != data_of(node) && !is_fixed(x))
      return cat(in_quotes(x->name), " is computed");
  return std::nullopt;
}

Finding odd_operand_shapes(const Node& node) {
  const Tensor* left = node.input(0);
  const Tensor* right = node.input(1);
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
    const bool is_scalar = is_fixed(&x) && x.rank() == 0 && &x != node.input(0) && x.dtype() == DType::FLOAT32;
    const bool is_whole = x.shape() == result && (!is_fixed(&x) || (result.rank() == 4 && result[0] == 1));
    return finding_when(!is_scalar && !is_whole, "is ", x.shape(), " for a result of ", result);
  });
}

// It takes a quantised 1x1 CONV_2D for a FULLY_CONNECTED, and a 1x1 depthwise one for a MUL.
Finding misread_pointwise_filter(const Node& node) {
  const Shape& filter = node.input(1)->shape();
  const Shape& image = node.input()->shape();
  if (filter[1] != 1 || filter[2] != 1) return std::nullopt;
  if (node.op == DEPTHWISE_CONV_2D) return finding_when(filter[3] != image[3], "it has a depth multiplier");
  if (is_float(node.input(1)->dtype()) || node.input(1)->dtype() == DType::UINT8) return std::nullopt;
  if (filter[3] != image[3]) return "it has groups";
  return finding_when(node.output()->shape().with(3, image[3]) != image, "it has a stride");
}

Finding unflattened_input(const Node& node) {
  const Shape& x = node.input()->shape();
  const bool keeps_rows = x.rank() >= 2 && x.back() == node.input(1)->shape()[1] && node.output()->rank() == x.rank();
  return finding_when(!keeps_rows, "it maps ", x, " to ", node.output()->shape());
}

Finding unequal_batches(const Node& node) {
  const Shape& left = node.input(0)->shape();
  const Shape& right = node.input(1)->shape();
  if (is_fixed(node.input(1)) && right.rank() == 2) return std::nullopt;
  const bool agrees = left.rank() == 4 && right.rank() == 4 && left[0] == right[0] && left[1] == right[1];
  return finding_when(!agrees, "they are ", left, " and ", right);
}

Finding odd_transposed_size(const Node& node) {
  const Shape& filter = node.input(1)->shape();
  const bool is_same = node.options[opt::padding] == Padding::SAME;
  for (const int axis : {1, 2}) {
    const Dim stride = node.options[axis == 1 ? opt::stride_h : opt::stride_w];
    if (filter[axis] < stride) return cat("the filter is ", filter[axis], " for a stride of ", stride);
    // It works out SAME padding from the input's size, where the output's is needed.
    const Dim input = node.input(2)->shape()[axis], overhang = filter[axis] - stride;
    const bool is_shifted = is_same && (filter[axis] - 1 - (input - 1) % stride) / 2 != overhang / 2;
    if (is_shifted || node.output()->shape()[axis] != input * stride + (is_same ? 0 : overhang))
      return cat("it maps ", node.input(2)->shape(), " to ", node.output()->shape());
  }
  return std::nullopt;
}

Finding odd_slopes(const Node& node) {
  const Shape& x = node.input()->shape();
  const Shape& slopes = node.input(1)->shape();
  const bool is_per_channel = x.rank() >= 2 && slopes.rank() >= 1 && slopes.rank() <= x.rank() &&
                              slopes.elements() == x.back() && slopes.back() == x.back();
  return finding_when(!is_per_channel, "they are ", slopes, " for an input of ", x);
}

Finding odd_indices(const Node& node) {
  if (node.options[opt::batch_dims] != 0) return "it has batch_dims";
  return finding_when(node.input(1)->rank() != 1 || node.input(1)->dtype() != DType::INT32, "they are ",
                      node.input(1)->type);
}

// Channels are stored in fours, and these operators also read the spare ones.
Finding spare_channels(const Node& node) {
  const Shape& shape = node.input()->shape();
  if (shape.rank() < 2 || shape.back() % 4 == 0 || !node.input(1)->is_plain_constant()) return std::nullopt;
  const auto is_last = [&](int64_t axis) { return shape.axis(axis) == shape.rank() - 1; };
  return finding_when(std::ranges::any_of(node.input(1)->value().integers(), is_last), "it has ", shape.back());
}

Finding unused_part(const Node& node) {
  const auto unused = std::ranges::find_if_not(node.outputs(), &Tensor::is_used);
  return unused != node.outputs().end() ? Finding(cat(in_quotes((*unused)->name), " is not")) : std::nullopt;
}

Finding repeated_input(const Node& node) {
  Tensors inputs = node.inputs();
  std::ranges::sort(inputs, {}, &Tensor::id);
  const auto twice = std::ranges::adjacent_find(inputs);
  return twice != inputs.end() ? Finding(cat("it reads ", in_quotes((*twice)->name), " twice")) : std::nullopt;
}

// It merges the padding into the pooling's own, which neither counts in an average nor wins a maximum.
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
    const bool is_layer = op == CONV_2D || op == DEPTHWISE_CONV_2D || op == FULLY_CONNECTED || op == TRANSPOSE_CONV;
    return (is_layer && use.operand != definition_of(*use.node).data_operand) ||
           ((op == PRELU || op == ADD || op == MUL) && use.operand == 1);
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

std::vector<Rule> accelerator_rules() {
  return {
      {.id = "computed-input", .must = "the data must not all be constant", .violation = only_constants},
      {.id = "per-tensor",
       .must = "only constant weights and biases may be quantised per channel",
       .violation = stray_scales},
      {.id = "stored-weights",
       .ops = {CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, FULLY_CONNECTED, PRELU},
       .must = "the weights and the bias must be constant",
       .harm = FailureMode::wrong_results,
       .violation = computed_weights},
      {.id = "operand-shapes",
       .ops = {ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, POW, SQUARED_DIFFERENCE, FLOOR_DIV, FLOOR_MOD, ATAN2, LOGICAL_AND,
               LOGICAL_OR, EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL},
       .must = "computed operands must differ and have one rank; a constant must be a scalar, a vector of channels or "
               "an image with a batch of 1, and must not widen the result",
       .harm = FailureMode::wrong_results,
       .violation = odd_operand_shapes},
      {.id = "choice-shapes",
       .ops = {SELECT, SELECT_V2},
       .must = "each operand must have the result's shape, or be a float scalar constant; another constant must be an "
               "image with a batch of 1",
       .violation = odd_choices},
      {.id = "pointwise-filter",
       .ops = {CONV_2D, DEPTHWISE_CONV_2D},
       .must = "a 1x1 filter must have no depth multiplier, and in an int8 CONV_2D no stride or groups",
       .harm = FailureMode::wrong_results,
       .violation = misread_pointwise_filter},
      {.id = "matrix-input",
       .ops = {FULLY_CONNECTED},
       .must = "the result must keep the input's leading axes",
       .harm = FailureMode::wrong_results,
       .violation = unflattened_input},
      {.id = "matrix-batches",
       .ops = {BATCH_MATMUL},
       .must = "the operands must have rank 4 and the same batch axes, unless the right one is a constant matrix",
       .violation = unequal_batches},
      {.id = "transposed-size",
       .ops = {TRANSPOSE_CONV},
       .must = "the filter must cover the stride, the result must have the full size, and SAME padding must start "
               "alike for the input and the result",
       .harm = FailureMode::wrong_results,
       .violation = odd_transposed_size},
      {.id = "slope-shape",
       .ops = {PRELU},
       .must = "there must be one slope for each channel",
       .violation = odd_slopes},
      {.id = "vector-indices",
       .ops = {GATHER},
       .must = "the indices must be an int32 vector",
       .violation = odd_indices},
      {.id = "plain-slice",
       .ops = {STRIDED_SLICE},
       .must = "the slice must keep every axis, and go forwards between bounds that lie within it",
       .violation = [](const Node& node) { return finding_when(!is_plain_slice(node), "it does not"); }},
      {.id = "spare-channels",
       .ops = {ARG_MAX, REVERSE_V2},
       .must = "to work along the last axis, its length must be a multiple of 4",
       .harm = FailureMode::wrong_results,
       .violation = spare_channels},
      {.id = "unused-part",
       .ops = {SPLIT, SPLIT_V, UNPACK},
       .must = "every output must be used",
       .harm = FailureMode::fails_to_load,
       .violation = unused_part},
      {.id = "distinct-inputs",
       .ops = {PACK, SELECT, SELECT_V2},
       .must = "the inputs must be different tensors",
       .harm = FailureMode::fails_to_load,
       .violation = repeated_input},
      {.id = "batch-padding",
       .ops = {PAD, PADV2, MIRROR_PAD},
       .must = "the batch must not be padded",
       .harm = FailureMode::wrong_results,
       .violation =
           [](const Node& node) {
             return finding_when(node.input()->rank() == 4 && node.input()->shape()[0] != node.output()->shape()[0],
                                 "it is");
           }},
      {.id = "padded-pool",
       .ops = {MAX_POOL_2D, AVERAGE_POOL_2D},
       .must = "a float input must not come straight from a padding",
       .harm = FailureMode::wrong_results,
       .violation = pooling_of_padding},
  };
}

}  // namespace opfit::targets::gpu

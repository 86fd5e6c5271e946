#include "transforms/workarounds/inferred_layouts.hpp"

#include <algorithm>
#include <unordered_map>

#include "transforms/lower/ranks/merged_axes.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

using enum InferredLayout;

bool is_one_of(const Node& node, std::initializer_list<Op> ops) { return std::ranges::count(ops, node.op) > 0; }

bool computes_channels_first(const Node& node) {
  using enum fb::BuiltinOperator;
  return is_one_of(node,
                   {CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, MAX_POOL_2D, AVERAGE_POOL_2D, RESIZE_BILINEAR,
                    RESIZE_NEAREST_NEIGHBOR, SPACE_TO_DEPTH, DEPTH_TO_SPACE, SPACE_TO_BATCH_ND, BATCH_TO_SPACE_ND});
}

bool reduces_axes(const Node& node) {
  using enum fb::BuiltinOperator;
  return is_one_of(node, {MEAN, SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, REDUCE_ANY});
}

bool passes_layout_on(const Node& node) {
  using enum fb::BuiltinOperator;
  return reduces_axes(node) || std::ranges::count(operators_that_align_operands(), node.op) > 0 ||
         is_one_of(node, {RELU,
                          RELU6,
                          RELU_N1_TO_1,
                          LEAKY_RELU,
                          ELU,
                          LOGISTIC,
                          TANH,
                          HARD_SWISH,
                          SOFTMAX,
                          QUANTIZE,
                          DEQUANTIZE,
                          NEG,
                          ABS,
                          SIN,
                          EXP,
                          LOG,
                          SQRT,
                          RSQRT,
                          SQUARE,
                          LOGICAL_NOT,
                          PAD,
                          MIRROR_PAD,
                          SPLIT,
                          SPLIT_V,
                          SLICE,
                          STRIDED_SLICE,
                          REVERSE_V2,
                          L2_NORMALIZATION,
                          LOCAL_RESPONSE_NORMALIZATION});
}

// NCHW and NHWC agree once the channels are gone, or both the rows and the columns.
bool removes_moved_axes(const Node& node) {
  uint64_t removed = 0;
  if (node.op == Op::STRIDED_SLICE) removed = static_cast<uint64_t>(node.options[opt::shrink_axis_mask]);
  if (reduces_axes(node) && node.input(In::axes)->is_plain_constant())
    for (const int64_t axis : node.input(In::axes)->value().integers())
      removed |= 1U << (static_cast<uint64_t>(axis) % 4);
  return (removed & 0b1000U) != 0 || (removed & 0b0110U) == 0b0110U;
}

// Keeps the walk short. Beyond this many nodes, the worst is assumed.
constexpr size_t max_layout_steps = 1024;
using KnownLayouts = std::unordered_map<const Node*, InferredLayout>;

InferredLayout layout_after(const Tensor* tensor, KnownLayouts& known) {
  const Node* node = tensor != nullptr ? tensor->producer() : nullptr;
  if (node == nullptr || tensor->rank() < 2) return plain;
  if (computes_channels_first(*node)) return channels_first;
  if (node->op == Op::CONV_3D) return other;
  if (!passes_layout_on(*node)) return plain;
  if (const auto [entry, is_new] = known.emplace(node, other); !is_new || known.size() > max_layout_steps)
    return entry->second;
  const bool changes_rank = node->op == Op::PACK || node->op == Op::STRIDED_SLICE || reduces_axes(*node);
  InferredLayout worst = plain;
  for (const Tensor* input : node->inputs()) {
    if (input == nullptr) continue;
    if (input->rank() == tensor->rank()) {
      worst = std::max(worst, layout_after(input, known));
    } else if (changes_rank) {  // otherwise the delegate reshapes the operand
      const InferredLayout before = layout_after(input, known);
      if (before == other || (before == channels_first && !removes_moved_axes(*node))) worst = other;
    }
  }
  return known[node] = worst;
}

// `order` lists the axes of `shape` as the result has them.
bool separates_neighbours(const Shape& shape, const Integers& order) {
  Integers long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return shape[axis] == 1; });
  if (std::ranges::is_sorted(long_axes)) return false;
  for (size_t i = 1; i < long_axes.size(); ++i) {
    const int from = static_cast<int>(long_axes[i - 1]), to = static_cast<int>(long_axes[i]);
    if (from > to || shape.elements(from + 1, to) > 1) continue;
    const std::span between(std::ranges::find(order, from), std::ranges::find(order, to) + 1);
    if (std::ssize(between) != to - from + 1 || !std::ranges::is_sorted(between)) return true;
  }
  return false;
}

}  // namespace

InferredLayout inferred_layout(const Tensor& tensor) {
  KnownLayouts known;
  return layout_after(&tensor, known);
}

std::vector<Op> operators_that_align_operands() {
  using enum fb::BuiltinOperator;
  return {ADD,         SUB,        MUL,    DIV,       POW,   MAXIMUM,       MINIMUM, SQUARED_DIFFERENCE,
          LOGICAL_AND, LOGICAL_OR, SELECT, SELECT_V2, ADD_N, CONCATENATION, PACK,    PRELU};
}

const Tensor* operand_with_harmful_layout(const Node& node) {
  const auto first_with = [&](InferredLayout mildest) -> const Tensor* {
    const auto found =
        std::ranges::find_if(node.inputs(), [&](const Tensor* input) { return inferred_layout(*input) >= mildest; });
    return found == node.inputs().end() ? nullptr : *found;
  };
  if (node.op == Op::PRELU)
    return first_with(node.input(In::rhs)->is_constant() && node.input(In::rhs)->rank() > 1 ? other : channels_first);
  // The delegate reshapes an operand of lower rank, which makes it a computed one.
  const int rank = std::ranges::max(node.inputs(), {}, &Tensor::rank)->rank();
  const auto is_transposed = [&](const Tensor* input) { return input->is_constant() && input->rank() == rank; };
  return std::ranges::any_of(node.inputs(), is_transposed) ? first_with(other) : nullptr;
}

bool moves_unit_axis(const Node& node) {
  const Shape& shape = node.input()->shape();
  if (bit_width(node.input()->dtype()) == 8 || std::ranges::count(shape, 1) == 0) return false;
  if (node.op == Op::PACK)
    return shape.rank() > 2 && std::ranges::count(shape.without(0), 1) > 0 &&
           std::ranges::any_of(node.inputs(), [](const Tensor* part) { return inferred_layout(*part) != plain; });
  if (shape.rank() < 4 || !node.input(In::permutation)->is_plain_constant()) return false;
  Integers order = node.input(In::permutation)->value().integers();
  for (int64_t& axis : order) axis = shape.axis(axis);
  // Another reader may have restored the model's order of axes, so that order is checked whatever the layout.
  if (separates_neighbours(shape, order)) return true;
  const InferredLayout layout = inferred_layout(*node.input());
  if (layout != channels_first) return layout == other;
  for (int64_t& axis : order) axis = axis == 0 ? 0 : axis % 3 + 1;
  return separates_neighbours({shape[0], shape[3], shape[1], shape[2]}, order);
}

// OP(x, constant)  ->  OP(RESHAPE(x), constant)
DEFINE_PATTERN(restore_layout,
               "Puts a RESHAPE before an operator that TIM-VX would get wrong on a channels-first tensor",
               .ops = operators_that_align_operands()) {
  const Tensor* harmful = operand_with_harmful_layout(node);
  if (harmful == nullptr) return no_match();
  // Widening the slopes instead saves the NPU two transpositions.
  if (Tensor* alpha = node.op == Op::PRELU ? node.input(In::rhs) : nullptr;
      alpha != nullptr && alpha->is_plain_constant() && inferred_layout(*harmful) == channels_first)
    return b.replace(b.remake(node, {{In::rhs, b.reshape(alpha, alpha->shape().widened(4))}}));
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs)
    if (inferred_layout(*input) != plain) input = b.reshape(input, open_shape(input), Result::like(input));
  return b.replace(b.remake(node, inputs));
}

DEFINE_PATTERN(transpose_without_unit_axes, "Removes the axes of size 1 from a TRANSPOSE, between two RESHAPEs",
               .ops = {Op::TRANSPOSE}) {
  return moves_unit_axis(node) ? b.replace(with_merged_axes(node, b)) : no_match();
}

}  // namespace opfit::transforms

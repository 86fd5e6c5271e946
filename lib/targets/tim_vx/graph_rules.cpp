// What goes wrong when TIM-VX infers layouts, and when ovxlib and the driver then simplify shapes and the graph.
#include <numeric>
#include <utility>

#include "targets/rules.hpp"
#include "targets/tim_vx/tim_vx.hpp"
#include "transforms/workarounds/arg_max_layout.hpp"
#include "transforms/workarounds/inferred_layouts.hpp"
#include "transforms/workarounds/repeated_clamps.hpp"
#include "transforms/workarounds/repeated_operands.hpp"

namespace opfit::targets {
namespace {

// The delegate makes each scalar a vector, and layout inference forgets that an axis is shared or removed.
Finding cause_of_false_rank(const Node& node) {
  const int rank = node.input()->rank();
  if (node.op == Op::PACK) return finding_when(rank == 0, "it packs scalars");
  if (node.op != Op::GATHER) return finding_when(rank > 4, "its input has rank ", rank);
  if (node.options[opt::batch_dims] != 0) return "it has batch_dims";
  return finding_when(rank > 1 && node.input(In::indices)->rank() == 0, "its index is a scalar");
}

Finding read_with_false_rank(const Node& node) {
  const Finding cause = cause_of_false_rank(node);
  if (!cause) return std::nullopt;
  for (const Use& use : node.output()->uses())
    if (use.node->op != Op::RESHAPE && (use.node->op != Op::CAST || node.op == Op::GATHER || node.op == Op::PACK))
      return cat(*cause, ", and ", use.node->label(), " reads it");
  return std::nullopt;
}

Finding misaligned_operand(const Node& node) {
  const Tensor* operand = transforms::operand_with_harmful_layout(node);
  return operand == nullptr ? Finding() : cat(in_quotes(operand->name), " may be channels first");
}

Finding operand_read_twice(const Node& node) {
  const std::optional<size_t> repeat = transforms::repeated_operand(node);
  return repeat ? cat(in_quotes(node.input(*repeat)->name), " repeats one") : Finding();
}

// Where a bound lies between two quantised values, the driver's result is one step too low. Repeats add up the error.
Finding clamp_that_drifts(const Node& node) {
  const Tensor* x = node.input();
  if (bit_width(x->dtype()) != 8 || !transforms::repeats_clamp(node)) return std::nullopt;
  return cat("it follows ", x->producer()->label());
}

Finding single_value_depthwise(const Node& node) {
  const Shape& filter = node.input(In::weights)->shape();
  return finding_when(bit_width(node.input()->dtype()) == 8 && node.input()->shape().elements(1, 4) == 1 &&
                          filter.back() == 1 && filter.elements() > 1,
                      "the filter has shape ", filter);
}

// ovxlib merges neighbouring axes into [outer, reduced, inner]. `order` lists the axes as they lie in memory.
bool has_long_run(const Shape& shape, const std::vector<bool>& is_reduced, const std::vector<int>& order) {
  Dim inner = 1, run = 1;
  for (size_t place = order.size(); place > 0; --place) {
    const int axis = order[place - 1];
    if (shape[axis] == 1) continue;
    if (!is_reduced[axis]) inner *= std::exchange(run, 1);
    (is_reduced[axis] ? run : inner) *= shape[axis];
    if (is_reduced[axis] && (inner > 65535 || run > (inner == 1 ? 65535 : 32767))) return true;
  }
  return false;
}

Finding long_reduction(const Node& node) {
  const Shape& shape = node.input()->shape();
  if (bit_width(node.input()->dtype()) == 8 || shape.elements() <= 65535 || !node.input(In::axes)->is_plain_constant())
    return std::nullopt;
  std::vector<bool> is_reduced(shape.size());
  for (const int axis : constant_axes(node)) is_reduced[axis] = true;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  using enum transforms::InferredLayout;
  const transforms::InferredLayout layout = transforms::inferred_layout(*node.input());
  return finding_when(layout == other || has_long_run(shape, is_reduced, order) ||
                          (layout == channels_first && has_long_run(shape, is_reduced, {0, 3, 1, 2})),
                      "it reduces ", shape, " to ", node.output()->shape());
}

}  // namespace

std::vector<Rule> tim_vx_graph_rules() {
  using enum fb::BuiltinOperator;
  using enum FailureMode;
  return {
      rule("search-layout", {TRANSPOSE}, fails_to_load,
           "a RESHAPE or CAST must come between it and an earlier ARG_MAX or ARG_MIN",
           [](const Node& node) { return finding_when(transforms::has_arg_max_layout(*node.input()), "none does"); }),
      rule("inferred-rank", {GATHER, PACK, ARG_MAX, ARG_MIN}, fails_to_load,
           "only a RESHAPE may read a GATHER with a scalar index or batch_dims, a PACK of scalars, or an ARG_MAX or "
           "ARG_MIN above rank 4",
           read_with_false_rank),
      rule("inferred-layout", transforms::operators_that_align_operands(), wrong_results,
           "where TIM-VX keeps an input channels first, a constant operand needs rank 4, and a PRELU's slope must be a "
           "constant of rank 2 or more",
           misaligned_operand),
      rule("unit-axes", {TRANSPOSE, PACK}, fails_to_load,
           "above 8 bits, no axis of size 1 may enter or leave the gap between two axes that stay neighbours",
           [](const Node& node) {
             return finding_when(transforms::moves_unit_axis(node), "it turns ", node.input()->shape(), " into ",
                                 node.output()->shape());
           }),
      rule("long-reduction", {REDUCE_MAX, REDUCE_MIN, REDUCE_PROD}, wrong_results,
           "above 8 bits, neighbouring reduced axes must hold at most 32,767 values (65,535 if they are the last), and "
           "the axes after them at most 65,535, channels first too where TIM-VX keeps the input so",
           long_reduction),
      rule("same-operands", transforms::operators_that_lose_repeats(), wrong_results,
           "the computed operands must be different tensors, and not come from one RESHAPE", operand_read_twice),
      rule("repeated-clamp", {RELU6, RELU_N1_TO_1}, wrong_results,
           "an 8-bit input must not come from the same clamp, since each can lose a step", clamp_that_drifts),
      rule("single-value", {DEPTHWISE_CONV_2D}, wrong_results,
           "on an 8-bit 1x1 image with one channel in and out, the filter must be 1x1", single_value_depthwise)};
}

}  // namespace opfit::targets

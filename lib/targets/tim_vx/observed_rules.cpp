// Forms that the delegate accepts, and that the simulator then computes wrongly or cannot compile.
#include <algorithm>
#include <unordered_set>

#include "ops/nn/lstm.hpp"
#include "ops/traits.hpp"
#include "rewrite/folding.hpp"
#include "targets/rules.hpp"
#include "targets/tim_vx/tim_vx.hpp"
#include "transforms/lower/types/value_range.hpp"

namespace opfit::targets {
namespace {

constexpr Dim longest_vx_axis = 65535;

// int32 values pass through float32.
constexpr int64_t largest_exact_integer = int64_t{1} << 24;

bool is_beyond_float(transforms::ValueRange range) {
  return range.min < -largest_exact_integer || range.max > largest_exact_integer;
}

// Nothing if the model's inputs decide it.
std::optional<transforms::ValueRange> known_range(const Node& node) {
  const std::optional<transforms::ValueRange> range = transforms::true_range(node);
  return range && range->min > INT32_MIN + largest_exact_integer && range->max < INT32_MAX - largest_exact_integer
             ? range
             : std::nullopt;
}

Finding large_integers(const Node& node) {
  for (const Tensor* input : ops::value_inputs(node))
    if (input->dtype() == DType::INT32 && input->is_plain_constant() && !input->data.empty()) {
      const auto [least, most] = std::ranges::minmax(input->value().integers());
      if (is_beyond_float({least, most})) return cat(in_quotes(input->name), " holds ", std::max(-least, most));
    }
  if (node.outputs().empty() || node.output()->dtype() != DType::INT32) return std::nullopt;
  const std::optional<transforms::ValueRange> range = known_range(node);
  if (!range || !is_beyond_float(*range)) return std::nullopt;
  return cat("the result can reach ", std::max(-range->min, range->max));
}

// The delegate builds the graph for the stored sizes.
Finding pooled_padding(const Node& node) {
  for (const Use& use : node.output()->uses())
    if (use.node->op == Op::MAX_POOL_2D || use.node->op == Op::AVERAGE_POOL_2D) return cat(use.node->label(), " does");
  return std::nullopt;
}

Finding shared_pack_input(const Node& node) {
  for (const Tensor* input : node.inputs())
    if (input->uses().size() > 1) return cat(in_quotes(input->name), " is read ", input->uses().size(), " times");
  return std::nullopt;
}

// The driver places a CONCATENATION's inputs inside its result, and one tensor cannot be in two places.
Finding repeated_part(const Node& node) {
  std::unordered_set<const Tensor*> seen;
  for (const Tensor* part : node.inputs())
    if (!part->is_constant() && !seen.insert(part).second) return cat("it repeats ", in_quotes(part->name));
  return std::nullopt;
}

Finding doubled_part(const Node& node) {
  if (node.output()->dtype() != DType::INT32 || node.output()->rank() < 3) return std::nullopt;
  for (const Tensor* part : node.inputs())
    if (const Node* sum = part->producer(); sum != nullptr && sum->op == Op::ADD && sum->input(0) == sum->input(1))
      return cat(in_quotes(part->name), " is");
  return std::nullopt;
}

Finding misread_mirror(const Node& node) {
  const Shape& from = node.input()->shape();
  const bool pads_first = from.rank() > 0 && node.output()->shape()[0] != from[0];
  return finding_when(pads_first && from.rank() >= (bit_width(node.input()->dtype()) == 8 ? 3 : 4), "it pads ", from,
                      " to ", node.output()->shape());
}

Finding long_sliced_axis(const Node& node) {
  const Shape& shape = data_of(node)->shape();
  return finding_when(shape.rank() > 0 && shape[0] > longest_vx_axis, "it has shape ", shape);
}

Finding sliced_transpose(const Node& node) {
  const Node* producer = node.input()->producer();
  if (producer == nullptr || producer->op != Op::TRANSPOSE) return std::nullopt;
  return cat("it reads ", producer->label());
}

Finding unused_part(const Node& node) {
  const auto unused = std::ranges::find(node.outputs(), false, &Tensor::is_used);
  return unused == node.outputs().end() ? Finding() : cat(in_quotes((*unused)->name), " is not");
}

Finding subsampling_pool(const Node& node) {
  const auto cells = [&](opt::Field<int64_t> rows, opt::Field<int64_t> columns) {
    return checked_mul(node.options[rows], node.options[columns]);
  };
  return finding_when(bit_width(node.input()->dtype()) == 8 && cells(opt::filter_height, opt::filter_width) == 1 &&
                          cells(opt::stride_h, opt::stride_w) > 1,
                      "it is ", node.options[opt::stride_h], "x", node.options[opt::stride_w]);
}

// Longer chains are folded before they matter, so `room` keeps the walk short.
bool reads_only_constants(const Node& node, int& room) {
  return --room >= 0 && std::ranges::all_of(node.inputs(), [&](const Tensor* input) {
    return input == nullptr || input->is_constant() ||
           (input->producer() != nullptr && reads_only_constants(*input->producer(), room));
  });
}

Finding constant_output(const Node& node) {
  const auto output = std::ranges::find(node.outputs(), true, &Tensor::is_exposed);
  int room = 64;
  if (output == node.outputs().end() || !reads_only_constants(node, room)) return std::nullopt;
  return cat(in_quotes((*output)->name), " is");
}

Finding twin_output(const Node& node) {
  if (!node.output()->is_exposed()) return std::nullopt;
  for (const Use& use : node.input()->uses())
    if (use.node != &node && use.node->op == Op::RESHAPE && use.operand == 0 && use.node->output()->is_exposed())
      return cat(use.node->label(), " is the other");
  return std::nullopt;
}

Finding coarse_clamp(const Node& node) {
  const float from = node.input()->quant().scale(), to = node.output()->quant().scale();
  return finding_when(bit_width(node.input()->dtype()) == 8 && from > to, "they are ", from, " and ", to);
}

constexpr int max_reshapes = 4;  // in a row; `convert` merges them into one

bool is_reshape(const Node& node) {
  return node.op == Op::RESHAPE || node.op == Op::SQUEEZE || node.op == Op::EXPAND_DIMS;
}

// The other operand, if the node is a float `op` with one constant number.
const Tensor* operand_beside_number(const Node* node, Op op) {
  if (node == nullptr || node->op != op || node->inputs().size() != 2) return nullptr;
  for (const int side : {1, 0}) {
    const Tensor* number = node->input(side);
    if (is_float(number->dtype()) && is_stored_weight(number) && number->shape().elements() == 1)
      return node->input(1 - side);
  }
  return nullptr;
}

const Node* producer_before_reshapes(const Tensor* tensor) {
  const Node* node = tensor != nullptr ? tensor->producer() : nullptr;
  for (int room = max_reshapes; room > 0 && node != nullptr && is_reshape(*node); --room)
    node = node->input()->producer();
  return node;
}

bool ends_in_tanh(const Node* node) {
  return node != nullptr && (node->op == Op::TANH || node->options.activation() == Activation::TANH);
}

bool is_scaled_after(const Tensor& tensor, int room = max_reshapes) {
  return std::ranges::any_of(tensor.uses(), [&](const Use& use) {
    if (room > 0 && is_reshape(*use.node)) return is_scaled_after(*use.node->output(), room - 1);
    return operand_beside_number(use.node, Op::MUL) != nullptr;
  });
}

// The driver makes one lookup table of TANH, MUL and ADD, and gets it wrong.
Finding shifted_tanh(const Node& node) {
  const Node* before = producer_before_reshapes(operand_beside_number(&node, Op::ADD));
  if (!ends_in_tanh(before) || !is_scaled_after(*node.output()))
    before = producer_before_reshapes(operand_beside_number(before, Op::MUL));
  return ends_in_tanh(before) ? cat("it follows ", before->label()) : Finding();
}

Finding wrapping_cast(const Node& node) {
  const DType from = node.input()->dtype(), to = node.output()->dtype();
  const bool changes_sign =
      is_integer(from) && is_integer(to) && from != to && bit_width(from) == 8 && bit_width(to) == 8;
  return finding_when(changes_sign || (is_float(from) && to == DType::BOOL), "it is from ", from, " to ", to);
}

Finding compared_across_scales(const Node& node) {
  return finding_when(bit_width(node.input()->dtype()) == 8 && node.input(0)->quant() != node.input(1)->quant(),
                      "they have ", node.input(0)->quant(), " and ", node.input(1)->quant());
}

Finding lstm_variant(const Node& node) {
  namespace at = ops::lstm_operand;
  if (node.optional_input(at::from_input) == nullptr) return "it has no input gate";
  if (node.optional_input(at::peephole[1]) != nullptr) return "it has peepholes";
  if (node.optional_input(at::projection) != nullptr) return "it has a projection";
  return finding_when(node.optional_input(at::norm + 1) != nullptr, "it has layer normalisation");
}

}  // namespace

std::vector<Rule> tim_vx_observed_rules() {
  using enum fb::BuiltinOperator;
  return {
      {.id = "long-gather",
       .ops = {GATHER},
       .must = "there must be at most 65,535 indices",
       .harm = FailureMode::wrong_results,
       .violation =
           [](const Node& node) {
             const Dim count = node.input(1)->shape().elements();
             return finding_when(count > longest_vx_axis, "there are ", count);
           }},
      {.id = "pad-before-pool",
       .ops = {PAD},
       .must = "no pooling may read the result",
       .harm = FailureMode::wrong_results,
       .violation = pooled_padding},
      {.id = "integer-pad",
       .ops = {PAD},
       .must = "an int32 input must have rank 1 or 2",
       .harm = FailureMode::wrong_results,
       .violation =
           [](const Node& node) {
             return finding_when(node.input()->dtype() == DType::INT32 && node.input()->rank() > 2, "it has shape ",
                                 node.input()->shape());
           }},
      {.id = "pack-inputs",
       .ops = {PACK},
       .must = "each input must be read only once, by this operator",
       .harm = FailureMode::wrong_results,
       .violation = shared_pack_input},
      {.id = "int32-range",
       .must = "int32 values must stay within 2^24",
       .harm = FailureMode::wrong_results,
       .violation = large_integers},
      {.id = "cast-types",
       .ops = {CAST},
       .must = "a CAST must not be from float to bool, nor between int8 and uint8",
       .harm = FailureMode::wrong_results,
       .violation = wrapping_cast},
      {.id = "repeated-part",
       .ops = {CONCATENATION},
       .must = "no computed input may appear twice",
       .harm = FailureMode::wrong_results,
       .violation = repeated_part},
      {.id = "doubled-part",
       .ops = {CONCATENATION},
       .must = "above rank 2, no int32 input may be the ADD of a tensor to itself",
       .harm = FailureMode::wrong_results,
       .violation = doubled_part},
      {.id = "mirror-batch",
       .ops = {MIRROR_PAD},
       .must = "dimension 0 must not be padded at rank 4, nor at rank 3 in 8 bits",
       .harm = FailureMode::wrong_results,
       .violation = misread_mirror},
      {.id = "long-slice",
       .ops = {SLICE, STRIDED_SLICE, SPLIT, SPLIT_V, UNPACK},
       .must = "the input's first dimension too must be at most 65,535",
       .harm = FailureMode::wrong_results,
       .violation = long_sliced_axis},
      {.id = "transposed-slice",
       .ops = {SLICE, STRIDED_SLICE},
       .must = "the input must not come straight from a TRANSPOSE",
       .harm = FailureMode::wrong_results,
       .violation = sliced_transpose},
      {.id = "unused-part",
       .ops = {UNPACK},
       .must = "every result must be used",
       .harm = FailureMode::fails_to_load,
       .violation = unused_part},
      {.id = "one-cell-pool",
       .ops = {MAX_POOL_2D, AVERAGE_POOL_2D},
       .must = "an 8-bit pooling with a 1x1 window must have a stride of 1",
       .harm = FailureMode::wrong_results,
       .violation = subsampling_pool},
      {.id = "constant-output",
       .must = "an output must not be computed from constants alone",
       .harm = FailureMode::fails_to_load,
       .violation = constant_output},
      {.id = "twin-outputs",
       .ops = {RESHAPE},
       .must = "two outputs must not be RESHAPEs of one tensor",
       .harm = FailureMode::wrong_results,
       .violation = twin_output},
      {.id = "clamp-scale",
       .ops = {RELU6, RELU_N1_TO_1},
       .must = "an 8-bit input's scale must not exceed the result's, since the bounds are rounded to it",
       .harm = FailureMode::wrong_results,
       .violation = coarse_clamp},
      {.id = "shifted-tanh",
       .ops = {ADD},
       .must = "a float TANH must not be followed by both a MUL and an ADD of single constants",
       .harm = FailureMode::wrong_results,
       .violation = shifted_tanh},
      {.id = "empty-squeeze",
       .ops = {SQUEEZE},
       .must = "it must remove an axis",
       .harm = FailureMode::wrong_results,
       .violation =
           [](const Node& node) {
             return finding_when(node.input()->rank() == node.output()->rank(), "it keeps ", node.input()->shape());
           }},
      {.id = "reverse-axes",
       .ops = {REVERSE_V2},
       .must = "there must be one axis",
       .harm = FailureMode::wrong_results,
       .violation =
           [](const Node& node) {
             return finding_when(node.input(1)->shape().elements() != 1, "there are ",
                                 node.input(1)->shape().elements());
           }},
      {.id = "index-type",
       .ops = {GATHER, GATHER_ND},
       .must = "the indices must not be int16",
       .harm = FailureMode::fails_to_load,
       .violation = [](const Node& node) { return finding_when(node.input(1)->dtype() == DType::INT16, "they are"); }},
      {.id = "compared-scales",
       .ops = {EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL},
       .must = "8-bit operands must have the same scale and zero point, or near ties differ",
       .violation = compared_across_scales},
      {.id = "plain-lstm",
       .ops = {UNIDIRECTIONAL_SEQUENCE_LSTM},
       .must = "it must have four gates, and no peepholes, projection or layer normalisation",
       .harm = FailureMode::wrong_results,
       .violation = lstm_variant},
      {.id = "no-shape",
       .ops = {SHAPE},
       .must = "SHAPE must be folded into a constant",
       .remedy = "fix the inputs' shapes with --input-shape",
       .remedy_flag = "input-shape",
       .harm = FailureMode::fails_to_load,
       .violation = [](const Node& node) { return Finding(cat("it reads ", in_quotes(node.input()->name))); }}};
}

Finding tim_vx_remark(const Node& node) {
  if (node.op == Op::CAST && is_integer(node.output()->dtype()) && bit_width(node.output()->dtype()) == 8 &&
      bit_width(node.input()->dtype()) > 8)
    return "values out of range saturate, where LiteRT wraps them";
  const auto is_int32 = [](const Tensor* tensor) { return tensor->dtype() == DType::INT32; };
  return finding_when(std::ranges::any_of(node.outputs(), is_int32) && !known_range(node),
                      "int32 values above 2^24 lose their low bits");
}

}  // namespace opfit::targets

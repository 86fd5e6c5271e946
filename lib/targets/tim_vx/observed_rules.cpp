// Forms that the delegate accepts, and that the simulator then computes wrongly or cannot compile.
#include <algorithm>
#include <unordered_set>

#include "ops/nn/lstm.hpp"
#include "ops/operators.hpp"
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
      const auto [low, high] = std::ranges::minmax(input->value().integers());
      if (is_beyond_float({low, high})) return cat(in_quotes(input->name), " holds ", std::max(-low, high));
    }
  if (node.outputs().empty() || node.output()->dtype() != DType::INT32) return std::nullopt;
  const std::optional<transforms::ValueRange> range = known_range(node);
  if (!range || !is_beyond_float(*range)) return std::nullopt;
  return cat("the result can reach ", std::max(-range->min, range->max));
}

Finding pooled_padding(const Node& node) {
  for (const Use& use : node.output()->uses())
    if (use.node->op == Op::MAX_POOL_2D || use.node->op == Op::AVERAGE_POOL_2D) return cat(use.node->label(), " does");
  return std::nullopt;
}

Finding shared_pack_input(const Node& node) {
  return find_in(node.inputs(), [](const Tensor& x) {
    return finding_when(x.uses().size() > 1, "is read ", x.uses().size(), " times");
  });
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
    if (const Node* sum = part->producer();
        sum != nullptr && sum->op == Op::ADD && sum->input(In::lhs) == sum->input(In::rhs))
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
  const Shape& shape = node.input(In::data)->shape();
  return finding_when(shape.rank() > 0 && shape[0] > longest_vx_axis, "it has shape ", shape);
}

Finding sliced_transpose(const Node& node) {
  const Node* producer = node.input()->producer();
  if (producer == nullptr || producer->op != Op::TRANSPOSE) return std::nullopt;
  return cat("it reads ", producer->label());
}

Finding subsampling_pool(const Node& node) {
  const auto cells = [&](opt::Field<int64_t> rows, opt::Field<int64_t> columns) {
    return checked_mul(node.options[rows], node.options[columns]);
  };
  return finding_when(bit_width(node.input()->dtype()) == 8 && cells(opt::filter_height, opt::filter_width) == 1 &&
                          cells(opt::stride_h, opt::stride_w) > 1,
                      "it is ", node.options[opt::stride_h], "x", node.options[opt::stride_w]);
}

// Visits at most `budget` nodes. Longer chains of constants have been folded by now.
bool reads_only_constants(const Node& node, int& budget) {
  return --budget >= 0 && std::ranges::all_of(node.inputs(), [&](const Tensor* input) {
    return input == nullptr || input->is_constant() ||
           (input->producer() != nullptr && reads_only_constants(*input->producer(), budget));
  });
}

Finding constant_output(const Node& node) {
  const auto output = std::ranges::find(node.outputs(), true, &Tensor::is_exposed);
  int budget = 64;
  if (output == node.outputs().end() || !reads_only_constants(node, budget)) return std::nullopt;
  return cat(in_quotes((*output)->name), " is");
}

Finding output_reshaped_twice(const Node& node) {
  if (!node.output()->is_exposed()) return std::nullopt;
  for (const Use& use : node.input()->uses())
    if (use.node != &node && use.node->op == Op::RESHAPE && use.is(In::data) && use.node->output()->is_exposed())
      return cat(use.node->label(), " is the other");
  return std::nullopt;
}

Finding coarse_clamp(const Node& node) {
  const float from = node.input()->quant().scale(), to = node.output()->quant().scale();
  return finding_when(bit_width(node.input()->dtype()) == 8 && from > to, "they are ", from, " and ", to);
}

constexpr int max_reshapes = 4;  // in a row; `convert` merges them into one

// The other operand, if the node is a float `op` with one constant number.
const Tensor* operand_beside_number(const Node* node, Op op) {
  if (node == nullptr || node->op != op || node->inputs().size() != 2) return nullptr;
  for (const auto& [side, other] : {std::pair(In::rhs, In::lhs), {In::lhs, In::rhs}}) {
    const Tensor* number = node->input(side);
    if (is_float(number->dtype()) && is_stored_weight(number) && number->shape().elements() == 1)
      return node->input(other);
  }
  return nullptr;
}

const Node* producer_before_reshapes(const Tensor* tensor) {
  const Node* node = tensor != nullptr ? tensor->producer() : nullptr;
  for (int depth = max_reshapes; depth > 0 && node != nullptr && ops::is_view(*node); --depth)
    node = node->input()->producer();
  return node;
}

bool ends_in_tanh(const Node* node) {
  return node != nullptr && (node->op == Op::TANH || node->options.activation() == Activation::TANH);
}

bool is_scaled_after(const Tensor& tensor, int depth = max_reshapes) {
  return std::ranges::any_of(tensor.uses(), [&](const Use& use) {
    if (depth > 0 && ops::is_view(*use.node)) return is_scaled_after(*use.node->output(), depth - 1);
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
  return finding_when(
      bit_width(node.input()->dtype()) == 8 && node.input(In::lhs)->quant() != node.input(In::rhs)->quant(),
      "they have ", node.input(In::lhs)->quant(), " and ", node.input(In::rhs)->quant());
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
  using enum FailureMode;
  return {
      rule("long-gather", {GATHER}, wrong_results, "there must be at most 65,535 indices",
           [](const Node& node) {
             const Dim count = node.input(In::indices)->shape().elements();
             return finding_when(count > longest_vx_axis, "there are ", count);
           }),
      rule("pad-before-pool", {PAD}, wrong_results, "no pooling may read the result", pooled_padding),
      rule("integer-pad", {PAD}, wrong_results, "an int32 input must have rank 1 or 2",
           [](const Node& node) {
             return finding_when(node.input()->dtype() == DType::INT32 && node.input()->rank() > 2, "it has shape ",
                                 node.input()->shape());
           }),
      rule("pack-inputs", {PACK}, wrong_results, "each input must be read only once, by this operator",
           shared_pack_input),
      rule("int32-range", {}, wrong_results, "int32 values must stay within 2^24", large_integers),
      rule("cast-types", {CAST}, wrong_results, "a CAST must not be from float to bool, nor between int8 and uint8",
           wrapping_cast),
      rule("repeated-part", {CONCATENATION}, wrong_results, "no computed input may appear twice", repeated_part),
      rule("doubled-part", {CONCATENATION}, wrong_results,
           "above rank 2, no int32 input may be the ADD of a tensor to itself", doubled_part),
      rule("mirror-batch", {MIRROR_PAD}, wrong_results,
           "dimension 0 must not be padded at rank 4, nor at rank 3 in 8 bits", misread_mirror),
      rule("long-slice", {SLICE, STRIDED_SLICE, SPLIT, SPLIT_V, UNPACK}, wrong_results,
           "the input's first dimension too must be at most 65,535", long_sliced_axis),
      rule("transposed-slice", {SLICE, STRIDED_SLICE}, wrong_results,
           "the input must not come straight from a TRANSPOSE", sliced_transpose),
      rule("unused-part", {UNPACK}, fails_to_load, "every result must be used", unused_output),
      rule("one-cell-pool", {MAX_POOL_2D, AVERAGE_POOL_2D}, wrong_results,
           "an 8-bit pooling with a 1x1 window must have a stride of 1", subsampling_pool),
      rule("constant-output", {}, fails_to_load, "an output must not be computed from constants alone",
           constant_output),
      rule("twin-outputs", {RESHAPE}, wrong_results, "two outputs must not be RESHAPEs of one tensor",
           output_reshaped_twice),
      rule("clamp-scale", {RELU6, RELU_N1_TO_1}, wrong_results,
           "an 8-bit input's scale must not exceed the result's, since the bounds are rounded to it", coarse_clamp),
      rule("shifted-tanh", {ADD}, wrong_results,
           "a float TANH must not be followed by both a MUL and an ADD of single constants", shifted_tanh),
      rule("empty-squeeze", {SQUEEZE}, wrong_results, "it must remove an axis",
           [](const Node& node) {
             return finding_when(node.input()->rank() == node.output()->rank(), "it keeps ", node.input()->shape());
           }),
      rule("reverse-axes", {REVERSE_V2}, wrong_results, "there must be one axis",
           [](const Node& node) {
             return finding_when(node.input(In::axes)->shape().elements() != 1, "there are ",
                                 node.input(In::axes)->shape().elements());
           }),
      rule("index-type", {GATHER, GATHER_ND}, fails_to_load, "the indices must not be int16",
           [](const Node& node) { return finding_when(node.input(In::indices)->dtype() == DType::INT16, "they are"); }),
      rule("compared-scales", {EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL},
           "8-bit operands must have the same scale and zero point, or near ties differ", compared_across_scales),
      rule("plain-lstm", {UNIDIRECTIONAL_SEQUENCE_LSTM}, wrong_results,
           "it must have four gates, and no peepholes, projection or layer normalisation", lstm_variant),
      rule("no-shape", {SHAPE}, fails_to_load, "SHAPE must be folded into a constant", [](const Node& node) {
        return Finding(cat("it reads ", in_quotes(node.input()->name)));
      }).with_remedy("fix the inputs' shapes with --input-shape", "input-shape")};
}

Finding tim_vx_note(const Node& node) {
  if (node.op == Op::CAST && is_integer(node.output()->dtype()) && bit_width(node.output()->dtype()) == 8 &&
      bit_width(node.input()->dtype()) > 8)
    return "values out of range saturate, where LiteRT wraps them";
  const auto is_int32 = [](const Tensor* tensor) { return tensor->dtype() == DType::INT32; };
  return finding_when(std::ranges::any_of(node.outputs(), is_int32) && !known_range(node),
                      "int32 values above 2^24 lose their low bits");
}

}  // namespace opfit::targets

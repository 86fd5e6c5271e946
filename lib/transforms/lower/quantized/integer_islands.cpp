// Brings float operators between DEQUANTIZE and QUANTIZE back into 8 bits.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/real_values.hpp"
#include "ops/inference.hpp"
#include "rewrite/folding.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/lower/types/value_range.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// The 8-bit tensor of which `x` is the real values, if any.
Tensor* dequantized_from(const Tensor* x) {
  const Node* producer = x->producer();
  return producer != nullptr && producer->op == Op::DEQUANTIZE && is_quantized_byte(producer->input())
             ? producer->input()
             : nullptr;
}

bool only_copies(const Node& node) {
  return ops::has_trait(node, ops::keeps_quantization) &&
         ops::has_trait(node, ops::moves_values | ops::selects_extreme) &&
         node.options.activation() == Activation::NONE && ops::value_inputs(node).size() == 1;
}

// A float constant in 8 bits, if they hold every value to within a millionth.
Tensor* exact_bytes(Builder& b, const Tensor* constant, DType dtype) {
  const std::vector<double> reals = constant->value().reals();
  const auto [low, high] = std::ranges::minmax(reals);
  const double range = std::max(high, 0.0) - std::min(low, 0.0), scale = range > 0 ? range / 255 : 1;
  const double zero = (dtype == DType::INT8 ? INT8_MIN : 0) - std::round(std::min(low, 0.0) / scale);
  std::vector<double> stored;
  for (const double real : reals) {
    require(std::abs(real / scale - std::round(real / scale)) <= 255e-6, "8 bits cannot hold ",
            in_quotes(constant->name));
    stored.push_back(std::round(real / scale) + zero);
  }
  return b.constant(Array::of_reals(
      {dtype, constant->shape(), Quantization::per_tensor(static_cast<float>(scale), static_cast<int64_t>(zero))},
      stored));
}

// Computes float tensors in 8 bits. An operator that computes new values needs a known scale on each side.
class IslandQuantizer {
 public:
  explicit IslandQuantizer(Builder& b) : b_(b) {}

  Tensor* with_type(Tensor* x, const Result& wanted) {
    if (Tensor* source = dequantized_from(x))
      return source->dtype() == wanted.dtype && source->quant() == wanted.quant
                 ? source
                 : b_.make(Op::QUANTIZE, {source}, {}, wanted);
    if (x->is_input()) return b_.make(Op::QUANTIZE, {x}, {}, wanted);
    const Node& node = producer_of(x);
    require(node.op != Op::CAST, node.label(), " takes no notice of scales");
    require(node.op != Op::DIV, "LiteRT's 8-bit DIV overflows on small dividends");
    Tensors inputs = node.inputs();
    const Tensors values = ops::value_inputs(node);
    const bool keeps_scale =
        ops::has_trait(node, ops::keeps_quantization) && node.options.activation() == Activation::NONE;
    for (Tensor*& input : inputs)
      if (input != nullptr && input->dtype() == DType::FLOAT32) {
        require(std::ranges::count(values, input) > 0, node.label(), " has float weights");
        input = !keeps_scale                 ? with_original_scale(input, *wanted.dtype)
                : input->is_plain_constant() ? b_.make(Op::QUANTIZE, {input}, {}, wanted)
                                             : with_type(input, wanted);
      }
    return b_.make_all(node, inputs, {wanted}).front();
  }

 private:
  const Node& producer_of(const Tensor* x) {
    require(x->producer() != nullptr && x->producer()->outputs().size() == 1 && x->producer()->op != Op::CUSTOM &&
                --nodes_left_ > 0,
            in_quotes(x->name), " does not come from 8-bit values");
    ops::check_node(*x->producer());
    return *x->producer();
  }

  Tensor* with_original_scale(const Tensor* x, DType dtype) {
    if (x->is_plain_constant()) return exact_bytes(b_, x, dtype);
    if (Tensor* source = dequantized_from(x)) return source->dtype() == dtype ? source : flip_sign(b_, source);
    const Node& node = producer_of(x);
    require(only_copies(node), "the scale of ", in_quotes(x->name), " is not known");
    return b_
        .make_all(node, node.inputs_with({{In::data, with_original_scale(node.input(In::data), dtype)}}), {Result()})
        .front();
  }

  Builder& b_;
  int nodes_left_ = 32;
};

}  // namespace

// TRANSPOSE(DEQUANTIZE(q))  ->  DEQUANTIZE(TRANSPOSE(q)), and ARG_MAX(DEQUANTIZE(q))  ->  ARG_MAX(q)
DEFINE_PATTERN(move_before_dequantize,
               "Runs an operator that only moves or compares values before the DEQUANTIZE that feeds it",
               .ops = ops::operators_with(ops::moves_values | ops::selects_extreme | ops::compares_values)) {
  if (!is_arg_min_max(node) && !only_copies(node)) return no_match();
  Tensor* data = dequantized_from(node.input(In::data));
  if (data == nullptr) return no_match();
  if (is_arg_min_max(node)) return b.replace(b.remake(node, {{In::data, data}}));
  Tensors results = b.make_all(node, node.inputs_with({{In::data, data}}), std::vector<Result>(node.outputs().size()));
  for (Tensor*& result : results) result = as_float(b, result);
  return b.replace(results);
}

// QUANTIZE(OP(DEQUANTIZE(q)))  ->  OP(q)
DEFINE_PATTERN(
    quantize_island,
    "Runs float operators between DEQUANTIZE and QUANTIZE in 8 bits, if only one of them computes new values",
    .exactness = Exactness::within_rounding, .ops = {Op::QUANTIZE}) {
  if (node.input()->dtype() != DType::FLOAT32 || node.input()->producer() == nullptr ||
      !is_quantized_byte(node.output()))
    return no_match();
  // A lowering made this float operator because its 8-bit form does not fit, so going back would loop.
  if (!node.origin.rewrite.empty() && node.origin.node == node.input()->producer()->origin.node) return no_match();
  return b.replace(IslandQuantizer(b).with_type(node.input(), Result::like(node.output())));
}

// QUANTIZE(CAST(bytes))    ->  QUANTIZE(bytes with a scale of 1)
// QUANTIZE(CAST(indices))  ->  GATHER(their quantised values)
DEFINE_PATTERN(quantize_integers,
               "Quantises plain bytes, or int32 values of a known small range, without casting them to float",
               .exactness = Exactness::within_rounding, .ops = {Op::QUANTIZE}) {
  constexpr int64_t max_table = 1 << 16;
  const Node* cast = node.input()->producer();
  if (cast == nullptr || cast->op != Op::CAST || node.input()->dtype() != DType::FLOAT32 ||
      !is_quantized_byte(node.output()) || !cast->input()->quant().empty())
    return no_match();
  Tensor* x = cast->input();
  if (x->dtype() == DType::UINT8 || x->dtype() == DType::INT8) {
    // Unlike a RESHAPE, an NPU's TRANSPOSE takes an input without a scale.
    Integers order(x->rank());
    std::iota(order.begin(), order.end(), 0);
    Tensor* scaled = b.make(Op::TRANSPOSE, {x, b.int32s(order)}, {}, {x->dtype(), Quantization::per_tensor(1, 0)});
    return b.replace(b.make(Op::QUANTIZE, {scaled}, {}, Result::like(node.output())));
  }
  const auto [low, high] = range_of(x);
  if (x->dtype() != DType::INT32 || std::max(-low, high) >= max_table / 2) return no_match();
  std::vector<float> values(high - low + 1);
  std::iota(values.begin(), values.end(), static_cast<float>(low));
  Tensor* table = b.constant(from_real_values(node.output()->type.with_shape({std::ssize(values)}), values));
  return b.replace(b.gather(table, low == 0 ? x : b.add(x, b.int32(-low)), 0));
}

// QUANTIZE(F(DEQUANTIZE(q)))                 ->  GATHER(a table of all 256 results, CAST(q))
// QUANTIZE(F(DEQUANTIZE(p), DEQUANTIZE(q)))  ->  GATHER(a table of all 65,536 results, 256 * CAST(p) + CAST(q))
DEFINE_PATTERN(island_as_table,
               "Replaces a float function of one or two 8-bit values between DEQUANTIZE and QUANTIZE with a table",
               .ops = {Op::QUANTIZE}) {
  const Node* function = node.input()->producer();
  if (function == nullptr || function->inputs().size() > 2 || !ops::has_trait(*function, ops::elementwise) ||
      function->op == Op::CUSTOM || node.input()->dtype() != DType::FLOAT32 || !is_quantized_byte(node.output()) ||
      !std::ranges::all_of(function->inputs(), dequantized_from))
    return no_match();
  std::vector<Array> arguments;
  Tensor* index = nullptr;
  for (const Tensor* input : function->inputs()) {
    Tensor* q = dequantized_from(input);
    for (Array& earlier : arguments) earlier.type.shape = {256, 1};
    arguments.push_back(converted(every_value_of(q), DType::FLOAT32, {}));
    Tensor* digit = b.cast(q, DType::INT32);
    if (q->dtype() == DType::INT8) digit = b.add(digit, b.int32(-INT8_MIN));
    index = index == nullptr ? digit : b.add(b.mul(index, b.int32(256)), digit);
  }
  Array reals = mapped_by(*function, arguments, {DType::FLOAT32, Shape(arguments.size(), 256)});
  reals.type.shape = {reals.type.shape.elements()};
  return b.replace(b.gather(b.constant(mapped_by(node, reals, node.output()->type)), index, 0));
}

}  // namespace opfit::transforms

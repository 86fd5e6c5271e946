#include "import/quantized.hpp"

#include <cmath>

#include "import/scope.hpp"
#include "ops/activation.hpp"
#include "ops/operators.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

bool is_single(const Value& x) { return x.is_static() && x.shape().elements() == 1; }

// A scale or zero point, shaped to broadcast over `x`.
Value spread_over(const Value& x, const Value& parameter, const Coding& coding) {
  if (is_single(parameter)) return reshape(parameter, {});
  if (coding.block > 0)
    return gather(parameter, iota(x.size(coding.axis)) / static_cast<double>(coding.block), coding.axis);
  return parameter.rank() > 1 ? parameter : unsqueeze(parameter, axes_between(1, x.rank() - x.axis(coding.axis)));
}

Value centred(const Value& x, const Coding& coding) {
  if (!coding.zero_point) return cast(x, FLOAT32);
  return cast(x, FLOAT32) - spread_over(x, cast(coding.zero_point, FLOAT32), coding);
}

// Empty where TFLite's QUANTIZE and DEQUANTIZE cannot express the coding.
Quantization builtin_coding(const Value& x, const Coding& coding, DType dtype) {
  const Value &scale = coding.scale, &zero = coding.zero_point;
  if ((dtype != INT8 && dtype != UINT8 && dtype != INT16) || !scale.is_constant() || (zero && !zero.is_constant()))
    return {};
  const auto suits = [&](const Value& values) {
    return is_single(values) ||
           (x.is_constant() && dtype != INT16 && coding.block == 0 && values.shape() == Shape{x.dim(coding.axis)});
  };
  if (x.is_empty() || !suits(scale) || (zero && !suits(zero))) return {};
  const std::vector<double> scales = scale.reals();
  Quantization quant{{scales.begin(), scales.end()}, zero ? zero.integers() : Integers{0}};
  const size_t count = std::max(scales.size(), quant.zero_points.size());
  quant.scales.resize(count, static_cast<float>(scales.front()));
  quant.zero_points.resize(count, quant.zero_point());
  if (count > 1) quant.axis = x.axis(coding.axis);
  const bool is_moderate = std::ranges::all_of(scales, [](double each) { return each >= 0x1p-100 && each <= 0x1p50; });
  return is_moderate && (dtype != INT16 || quant.zero_point() == 0) ? quant : Quantization();
}

void check_coding(const Coding& coding, DType dtype) {
  require(coding.block >= 0 && coding.block <= INT32_MAX, "its block_size is ", coding.block);
  require(is_integer(dtype) && coding.scale.dtype() == FLOAT32, "it takes ", dtype, " with scales of ",
          coding.scale.dtype());
  require(!coding.zero_point || coding.zero_point.dtype() == dtype, "its zero point is not ", dtype);
}

// The origin keeps the builder from folding it.
Value expanded(const Value& stored) {
  return Scope::current().add({.op = Op::DEQUANTIZE, .stays_unfolded = true}, {stored}, {FLOAT32}).front();
}

Value relabelled(const Value& stored, const Quantization& quant) {
  const Array array = stored.array();
  return constant({{array.type.dtype, array.type.shape, quant}, array.data});
}

const Node* made_by(const Value& x, Op op) {
  const Node* producer = x.tensor()->producer();
  return producer != nullptr && producer->op == op && x.scope() == &Scope::current() ? producer : nullptr;
}

// The layer that computes `y`, with only movement after it, if its weights are still stored as integers.
Node* layer_behind(const Value& y) {
  Node* node = y.tensor()->producer();
  while (node != nullptr && (node->op == Op::TRANSPOSE || ops::is_view(*node))) node = node->input()->producer();
  const bool suits = node != nullptr && ops::is_layer(*node) && stored_integers({node->input(In::weights), y.scope()});
  return suits ? node : nullptr;
}

// Gives the layer's weights these scales. TFLite's kernels take only symmetric ones, and the others are expanded.
void finish_dynamic_range(Node& layer, const std::vector<double>& scales) {
  Scope& scope = Scope::current();
  Node* expansion = layer.input(In::weights)->producer();
  Array weights = expansion->input()->value();
  Quantization& quant = weights.type.quant;
  quant.axis = ops::channel_axis(layer);
  // With one scale, CONV_2D would round its input symmetrically, and lose a bit.
  const size_t count = layer.op == Op::FULLY_CONNECTED ? std::max(scales.size(), quant.scales.size())
                                                       : static_cast<size_t>(weights.type.shape[quant.axis]);
  if (!scales.empty()) quant.scales.assign(scales.begin(), scales.end());
  quant.scales.resize(count, quant.scale());
  quant.zero_points.resize(count, quant.zero_point());
  const bool is_dense = layer.op == Op::FULLY_CONNECTED ||
                        (layer.op == Op::CONV_2D && layer.input()->shape().back() == weights.type.shape.back());
  const bool is_symmetric = weights.type.dtype == INT8 && quant.zero_points == Integers(count) &&
                            std::memchr(weights.data.data(), 0x80, weights.data.size()) == nullptr;
  if (!is_dense || !is_symmetric) return scope.editor().set_input(expansion, 0, constant(weights).tensor());
  scope.editor().set_input(&layer, layer.position(In::weights), constant(weights).tensor());
  if (layer.options.has(opt::asymmetric_quantize_inputs)) layer.options.set({opt::asymmetric_quantize_inputs, true});
  layer.version = ops::version_for(layer);
}

// The constant that `product` is the input's scale times, if it has one value or one for each channel.
std::vector<double> weight_scales(const Value& product, const Scope::Notes& sums) {
  if (product.tensor() == sums.scale.tensor()) return {1};
  const Node* mul = made_by(product, Op::MUL);
  if (mul == nullptr || std::ranges::count(mul->inputs(), sums.scale.tensor()) != 1) return {};
  const Value factor{mul->input(mul->input(0) == sums.scale.tensor() ? 1 : 0), product.scope()};
  if (!factor.is_constant() || factor.rank() > sums.unrounded.rank()) return {};
  const std::vector<double> scales = factor.reals();
  const Shape& result = sums.unrounded.tensor()->shape();
  const int axis = result.axis(sums.channel_axis);
  const bool suits =
      scales.size() == 1 || factor.shape().widened(result.rank()) == Shape(result.rank(), 1).with(axis, result[axis]);
  const auto is_usable = [](double scale) { return scale > 0 && std::isfinite(scale); };
  return suits && std::ranges::all_of(scales, is_usable) ? scales : std::vector<double>();
}

}  // namespace

Value with_scale(const Value& x, const Quantization& quant) {
  if (x.is_constant()) return relabelled(x, quant);
  return make(Op::CAST, {x}, {{opt::in_data_type, x.dtype()}, {opt::out_data_type, x.dtype()}}, {x.dtype(), quant});
}

Value quantize(const Value& input, const Coding& coding, DType dtype, bool has_nibbles) {
  check_coding(coding, dtype);
  require(bit_width(dtype) <= 16, "it quantises to ", dtype);
  const Value x = cast(input, FLOAT32);
  const Quantization quant = has_nibbles || x.is_constant() ? Quantization() : builtin_coding(x, coding, dtype);
  if (!quant.empty()) return with_scale(make(Op::QUANTIZE, {x}, {}, {dtype, quant}), {});
  Value steps = make(Op::ROUND, {x / spread_over(x, coding.scale, coding)});
  if (coding.zero_point) steps = steps + spread_over(x, cast(coding.zero_point, FLOAT32), coding);
  const auto [low, high] = ops::range_of(dtype);
  const int unused_bits = has_nibbles ? 4 : 0;
  return cast(clamp(steps, static_cast<double>(low >> unused_bits), static_cast<double>(high >> unused_bits)), dtype);
}

Value dequantize(const Value& x, const Coding& coding) {
  check_coding(coding, x.dtype());
  const Quantization quant = builtin_coding(x, coding, x.dtype());
  return quant.empty() ? centred(x, coding) * spread_over(x, coding.scale, coding) : expanded(with_scale(x, quant));
}

Value stored_integers(const Value& x) {
  const Node* expansion = x.tensor()->producer();
  const bool is_stored = expansion != nullptr && expansion->op == Op::DEQUANTIZE && expansion->input()->is_constant();
  return is_stored ? Value(expansion->input(), x.scope()) : Value();
}

Value transposed_weights(const Value& x, const Integers& order) {
  const Value stored = stored_integers(x);
  if (!stored) return {};
  Quantization quant = stored.tensor()->quant();
  if (quant.is_per_channel()) quant.axis = static_cast<int>(std::ranges::find(order, quant.axis) - order.begin());
  return expanded(relabelled(transpose(relabelled(stored, {}), order), quant));
}

Value reshaped_weights(const Value& x, Shape shape) {
  const Value stored = stored_integers(x);
  if (!stored) return {};
  const Value moved = reshape(relabelled(stored, {}), sizes_of(shape));
  shape = moved.shape();
  Quantization quant = stored.tensor()->quant();
  if (!quant.is_per_channel()) return expanded(relabelled(moved, quant));
  const Shape around = stored.shape().around(quant.axis);
  for (quant.axis = 0; quant.axis < shape.rank(); ++quant.axis)
    if (shape.around(quant.axis) == around) return expanded(relabelled(moved, quant));
  return {};
}

// Sums of floats are exact up to 2^24, so a deep layer takes its input a few bits at a time.
Value integer_layer(const Layer& layer, const Value& x, const Value& x_zero, const Value& weights,
                    const Coding& unit_coding, const Size& depth, int64_t channel_axis) {
  require(bit_width(x.dtype()) == 8 && bit_width(weights.dtype()) == 8, "its inputs are not 8-bit integers");
  require(depth.stand_in <= 65536, "it sums ", depth.stand_in, " products, and the limit is 65536");
  int bits = depth.is_fixed() ? 8 : 1;
  while (bits > 1 && depth.stand_in << bits > 65536) bits /= 2;
  const double base = 1 << bits;
  const Value factors = dequantize(weights, unit_coding);
  Value rest = centred(x, {{}, x_zero, -2}), sums;
  for (int shift = 0; shift < 8; shift += bits) {
    const Value higher = shift + bits < 8 ? floor(rest * (1 / base)) : Value();
    const Value part = cast(layer(higher ? rest - higher * base : rest, factors), INT32);
    sums = sums ? sums + part * (1 << shift) : part;
    rest = higher;
  }

  auto& notes = Scope::current().notes;
  const Scope::Notes source = notes[x.tensor()];
  if (source.zero_point && x_zero && source.zero_point.tensor() == x_zero.tensor() && stored_integers(factors))
    notes[sums.tensor()] = {.unrounded = layer(source.unrounded, dequantize(weights, unit_coding)),
                            .scale = source.scale,
                            .channel_axis = channel_axis};
  return sums;
}

Value dynamic_range_layer(const Layer& layer, const Value& x, const Value& weights, const Coding& coding) {
  Value y = layer(x, dequantize(weights, coding));
  if (Node* made = x.is_constant() ? nullptr : layer_behind(y)) finish_dynamic_range(*made, {});
  return y;
}

Value rescaled(const Value& a, const Value& b) {
  auto& notes = Scope::current().notes;
  for (const auto& [reals, scale] : {std::pair(a, b), std::pair(b, a)}) {
    const Node* widening = made_by(reals, Op::CAST);
    const auto sums = widening != nullptr && reals.dtype() == FLOAT32 ? notes.find(widening->input()) : notes.end();
    if (sums == notes.end() || sums->second.channel_axis == 0) continue;
    const std::vector<double> scales = weight_scales(scale, sums->second);
    Value y = sums->second.unrounded;
    Node* layer = scales.empty() ? nullptr : layer_behind(y);
    if (layer == nullptr) continue;
    finish_dynamic_range(*layer, scales);
    notes.erase(sums);
    return y;
  }
  return a * b;
}

}  // namespace opfit::importer

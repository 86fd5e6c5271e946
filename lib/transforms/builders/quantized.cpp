#include "transforms/builders/quantized.hpp"

#include <algorithm>
#include <numeric>

#include "ops/activation.hpp"
#include "ops/weights.hpp"
#include "rewrite/folding.hpp"
#include "runtime/interpreter.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"

namespace opfit::transforms {
namespace {

Quantization unit_scale() { return Quantization::per_tensor(1, 0); }

Tensor* dequantized_bias(Builder& b, const Array& bias) {
  std::vector<float> reals;
  for (const double value : bias.reals())
    reals.push_back(static_cast<float>(value * bias.type.quant.scale(reals.size())));
  return b.floats(std::move(reals), bias.type.shape);
}

}  // namespace

bool is_quantized_byte(const Tensor* x) {
  return (x->dtype() == DType::INT8 || x->dtype() == DType::UINT8) && has_moderate_scale(x);
}

Tensor* with_quantization(Builder& b, Tensor* x, const Quantization& quant) {
  if (x->quant() == quant) return x;
  return b.reshape(x, open_shape(x), {x->dtype(), quant});
}

Result with_other_sign(DType dtype, const Quantization& quant) {
  const bool is_signed = dtype == DType::INT8;
  return {is_signed ? DType::UINT8 : DType::INT8,
          Quantization::per_tensor(quant.scale(), quant.zero_point() + (is_signed ? 128 : -128))};
}

Quantization scale_or_one(const Tensor* x) { return x->quant().empty() ? unit_scale() : x->quant(); }

Tensor* flip_sign(Builder& b, Tensor* x) {
  require(is_quantized_byte(x), in_quotes(x->name), " has ", x->quant());
  return b.make(Op::QUANTIZE, {x}, {}, with_other_sign(x->dtype(), x->quant()));
}

Tensor* stored_values_as_float(Builder& b, Tensor* x) { return as_float(b, with_quantization(b, x, unit_scale())); }

Tensor* float_as_stored_values(Builder& b, Tensor* values, const Tensor* like) {
  return with_quantization(b, b.make(Op::QUANTIZE, {values}, {}, {like->dtype(), unit_scale()}), like->quant());
}

bool has_packed_values(const Tensor* x) {
  return ops::is_packed(x->dtype()) && x->is_constant() && !(x->annotations && x->annotations->encodes_data()) &&
         x->data.size() >= x->type.byte_size();
}

Tensor* dequantized(Builder& b, Tensor* x) {
  if (x->dtype() == DType::FLOAT32 || !is_stored_weight(x)) return as_float(b, x);
  if (ops::blocks_of(*x) != nullptr) return b.floats(ops::BlockwiseMatrix(*x).dequantized(), x->shape());
  const Array stored = has_packed_values(x) ? x->value() : expanded_value(x);
  require(stored.type.is_quantized(), in_quotes(x->name), " has no scale");
  if (bit_width(x->dtype()) > 16) return dequantized_bias(b, stored);
  return b.constant(mapped_by({.op = Op::DEQUANTIZE}, stored, {}));
}

Array sliced(const Array& all, int axis, Dim first, Dim count) {
  Type type = all.type.with_shape(all.type.shape.with(axis, count));
  if (Quantization& quant = type.quant; quant.is_per_channel() && (quant.axis == axis || type.shape.rank() == 1)) {
    quant.scales.clear();
    quant.zero_points.clear();
    for (Dim i = first; i < first + count; ++i) {
      quant.scales.push_back(all.type.quant.scale(i));
      quant.zero_points.push_back(all.type.quant.zero_point(i));
    }
  }
  const Shape around = all.type.shape.around(axis);
  const size_t row = around[2] * element_size(type.dtype);
  std::vector<std::byte> bytes;
  for (Dim outer = 0; outer < around[0]; ++outer)
    std::ranges::copy(all.data.span().subspan((outer * around[1] + first) * row, count * row),
                      std::back_inserter(bytes));
  return {type, Bytes::of(std::move(bytes))};
}

Tensor* zero_bias(Builder& b, const Tensor* x, const Tensor* weights, Dim channels) {
  require(channels <= largest_new_constant, "a bias of ", channels, " values is too large");
  if (x->dtype() == DType::FLOAT32) return b.floats(std::vector<float>(channels), {channels});
  Quantization quant = weights->quant();
  quant.axis = 0;
  quant.zero_points.assign(quant.scales.size(), 0);
  for (float& scale : quant.scales) scale *= x->quant().scale();
  return b.constant(Array::of_integers({DType::INT32, {channels}, quant}, Integers(channels)));
}

Array every_value_of(const Tensor* x) {
  Integers values(256);
  std::iota(values.begin(), values.end(), ops::range_of(x->dtype()).min);
  return Array::of_integers(x->type.with_shape({256}), values);
}

Array domain_of(const Node& function) {
  Array all = every_value_of(function.input());
  if (function.op != Op::SQRT && function.op != Op::RSQRT) return all;
  Integers values = all.integers();
  for (int64_t& value : values) value = std::max(value, all.type.quant.zero_point());
  return Array::of_integers(all.type, values);
}

Array mapped_by(const Operation& function, const std::vector<Array>& arguments, const Type& result) {
  Graph alone;
  Tensors inputs;
  for (const Array& x : arguments) inputs.push_back(alone.add_tensor("", x.type, x.data));
  return runtime::evaluate(*alone.add_node(function, inputs, {alone.add_tensor("", result)})).at(0);
}

Array mapped_by(const Operation& function, const Array& x, const Type& result) {
  return mapped_by(function, std::vector{x}, result.with_shape(x.type.shape));
}

bool is_all_quantized_bytes(const Node& node) {
  return std::ranges::all_of(node.inputs(), is_quantized_byte) && is_quantized_byte(node.output());
}

}  // namespace opfit::transforms

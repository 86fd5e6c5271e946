// How the writer converts between stored, held and working types.
#include <cmath>

#include "format/onnx/writer.hpp"
#include "ir/real_values.hpp"
#include "ops/activation.hpp"
#include "ops/weights.hpp"

namespace opfit::onnx {
namespace {

using enum fb::TensorType;

bool is_coded(const Tensor* x) { return x->type.is_quantized() && x->type.is_real(); }

Array permuted(const Array& array, const Integers& order) {
  if (order.empty() || std::ranges::is_sorted(order)) return array;
  const Shape strides = array.type.shape.strides();
  Type type = array.type;
  for (size_t axis = 0; axis < order.size(); ++axis) type.shape[axis] = array.type.shape[order[axis]];
  type.quant.axis = static_cast<int>(std::ranges::find(order, type.quant.axis) - order.begin());
  const size_t size = element_size(type.dtype);
  std::vector<std::byte> data(array.data.size());
  Shape index(order.size(), 0);
  for (size_t to = 0, from = 0; to < data.size(); to += size) {
    std::copy_n(array.data.data() + from * size, size, &data[to]);
    for (size_t axis = order.size(); axis-- > 0;) {
      from += strides[order[axis]];
      if (++index[axis] < type.shape[axis]) break;
      from -= strides[order[axis]] * std::exchange(index[axis], 0);
    }
  }
  return {type, Bytes::of(std::move(data))};
}

DType unsigned_type(DType dtype) { return bit_width(dtype) == 8 ? UINT8 : UINT16; }

// Adds half the range, by turning each value's top bit.
Array unsigned_values(const Array& array) {
  const DType dtype = unsigned_type(array.type.dtype);
  if (array.type.dtype == dtype) return array;
  std::vector data(array.data.span().begin(), array.data.span().end());
  for (size_t size = element_size(dtype), i = size - 1; i < data.size(); i += size) data[i] ^= std::byte{0x80};
  return {{dtype, array.type.shape}, Bytes::of(std::move(data))};
}

Array plain_value(const Tensor* x) {
  require(x->is_plain_constant(), in_quotes(x->name),
          x->is_constant() ? " is stored in a compressed form" : " is a variable");
  return {x->type, x->data.slice(0, x->type.byte_size())};
}

}  // namespace

bool Writer::quantizes(DType dtype) const {
  return has("QuantizeLinear") && has("DequantizeLinear") &&
         (bit_width(dtype) == 8 || (dtype == INT16 && opset() >= 21));
}

DType Writer::held_type(const Tensor* x) const {
  return !is_coded(x)                                          ? x->dtype()
         : bit_width(x->dtype()) == 8 || quantizes(x->dtype()) ? unsigned_type(x->dtype())
                                                               : INT32;
}

DType Writer::working_type(const Tensor* x) {
  type_code(x->dtype());
  return x->type.is_real() ? FLOAT32 : is_integer(x->dtype()) && bit_width(x->dtype()) < 32 ? INT32 : x->dtype();
}

Value Writer::with_offset(const Value& x, DType from, DType to, int64_t offset) {
  if (from == to) return x;
  if (offset == 0) return cast(x, to);
  const Value sum = op("Add", {from == INT32 ? x : cast(x, INT32), scalar(static_cast<double>(offset), INT32)});
  return to == INT32 ? sum : cast(sum, to);
}

// NPUs take this pair as one step, where they refuse a Cast of quantised values.
Value Writer::with_sign_changed(const Value& x, const Tensor* port, DType from, DType to) {
  if (from == to) return x;
  const int64_t least = opfit::ops::range_of(port->dtype()).min;
  const Quantization& quant = port->quant();
  if (!quantizes(port->dtype()) || quant.is_per_channel() || !std::isnormal(quant.scale()))
    return with_offset(x, from, to, from == port->dtype() ? -least : least);
  const auto zero = [&](DType dtype) {
    return scalar(static_cast<double>(quant.zero_point() - (dtype == port->dtype() ? 0 : least)), dtype);
  };
  const Value scale = scalar(quant.scale());
  return op("QuantizeLinear", {op("DequantizeLinear", {x, scale, zero(from)}), scale, zero(to)});
}

Value Writer::held(const Tensor* x) {
  if (x->producer() != nullptr || x->is_input()) return is_trial() ? "trial" : held_.at(x);
  const Array value = plain_value(x);
  if (held_type(x) == x->dtype() || is_trial()) return constant(value);
  return held_type(x) != INT32 ? constant(unsigned_values(value))
                               : with_offset(constant(value), x->dtype(), INT32, -INT16_MIN);
}

Value Writer::dequantized(const Value& quantized, DType dtype, const Quantization& quant) {
  const auto zero = static_cast<double>(quant.zero_point() - opfit::ops::range_of(dtype).min);
  if (quantizes(dtype))
    return op("DequantizeLinear", {quantized, scalar(quant.scale()), scalar(zero, unsigned_type(dtype))});
  return op("Mul", {op("Sub", {cast(quantized, FLOAT32), scalar(zero)}), scalar(quant.scale())});
}

// Cast truncates, so half a step is added first.
Value Writer::quantized(const Value& reals, DType dtype, const Quantization& quant) {
  const auto [least, most] = opfit::ops::range_of(dtype);
  const auto zero = static_cast<double>(quant.zero_point() - least);
  if (quantizes(dtype)) return op("QuantizeLinear", {reals, scalar(quant.scale()), scalar(zero, unsigned_type(dtype))});
  const Value steps = op("Add", {op("Div", {reals, scalar(quant.scale())}), scalar(zero + 0.5)});
  return cast(clip(steps, 0, static_cast<double>(most - least)), bit_width(dtype) == 8 ? UINT8 : INT32);
}

Value Writer::read_constant(const Tensor* x, const Integers& order, const Quantization& quant, Form form) {
  Array value = plain_value(x);
  if (is_trial()) return "trial";
  value.type.quant = is_coded(x) ? quant : Quantization();
  const bool keeps_bytes = is_coded(x) && quantizes(x->dtype());
  const DType dtype = form == Form::unsigned_values ? unsigned_type(x->dtype()) : x->dtype();
  const std::string key = cat("as ", dtype, value.type, value.type.quant.scale(), " ", value.type.quant.zero_point());
  Value& stored = large_constants_[{value.data.data(), quant.is_per_channel() ? cat(key, x->id()) : key, order}];
  if (stored.empty()) {
    value = permuted(value, order);
    stored = constant(!keeps_bytes          ? converted(value, working_type(x), {})
                      : dtype != x->dtype() ? unsigned_values(value)
                                            : value);
  }
  if (!keeps_bytes) return stored;

  const int64_t axis = order.empty() ? quant.axis : std::ranges::find(order, quant.axis) - order.begin();
  Integers zeros;
  while (zeros.size() < quant.scales.size())
    zeros.push_back(quant.zero_point(zeros.size()) - (dtype == x->dtype() ? 0 : opfit::ops::range_of(x->dtype()).min));
  Shape channels = quant.is_per_channel() ? Shape{std::ssize(zeros)} : Shape();
  if (form != Form::as_floats && (!quant.is_per_channel() || opset() >= 13))
    return op(
        "DequantizeLinear",
        {stored, constant(Array::of(channels, quant.scales)), constant(Array::of_integers({dtype, channels}, zeros))},
        quant.is_per_channel() ? Attributes{{"axis", axis}} : Attributes());
  // Runtimes fold a Cast as they load the model. In a quantised layer ONNX Runtime would then round the floats again,
  // to one scale, so there it is a DequantizeLinear, which stays.
  if (quant.is_per_channel()) channels = Shape(x->rank() - axis, 1).with(0, std::ssize(zeros));
  Value steps = form == Form::as_floats ? cast(stored, FLOAT32) : op("DequantizeLinear", {stored, scalar(1)});
  if (std::ranges::count(zeros, 0) < std::ssize(zeros))
    steps = op("Sub", {steps, constant(Array::of(channels, std::vector<float>(zeros.begin(), zeros.end())))});
  return op("Mul", {steps, constant(Array::of(channels, quant.scales))});
}

Value Writer::read_weights(const Tensor* weights, const Tensor* x, const Integers& order, bool cannot_overflow) {
  if (!weights->is_constant()) return read(weights, order);
  const bool is_signed = dialect_.has_signed_weights || cannot_overflow;
  return read_constant(weights, order, weights->quant(),
                       !is_coded(x) || !quantizes(x->dtype()) ? Form::as_floats
                       : is_signed                            ? Form::signed_values
                                                              : Form::unsigned_values);
}

Value Writer::read_unfused(const Tensor* x) {
  if (!is_coded(x) || x->quant().is_per_channel()) return read(x);
  const auto zero = static_cast<double>(x->quant().zero_point() - opfit::ops::range_of(x->dtype()).min);
  return op("Mul", {op("Sub", {cast(held(x), FLOAT32), scalar(zero)}), scalar(x->quant().scale())});
}

Value Writer::read_blocks(const Tensor* weights) {
  require(opset() >= 21 && is_for_any_reader() && weights->dtype() == INT4, "blockwise weights need opset 21");
  const opfit::ops::BlockwiseMatrix matrix(*weights);
  if (is_trial()) return "trial";
  const Dim rows = weights->shape()[0], depth = weights->shape()[1],
            block = opfit::ops::blocks_of(*weights)->block_size;
  Value& stored = large_constants_[{weights->data.data(), "as blocks", {}}];
  if (stored.empty()) {
    std::vector<uint8_t> packed(weights->type.byte_size());
    for (Dim i = 0; i < rows * depth; ++i)
      packed[i / 2] |= (opfit::ops::packed_value(4, weights->data.data(), i % rows * depth + i / rows) & 15)
                       << (i % 2 * 4);
    stored = constant({{INT4, {depth, rows}}, Bytes::of(std::move(packed))});
  }
  const Array scales = permuted(Array::of({rows, depth / block}, matrix.scales()), {1, 0});
  return op("DequantizeLinear", {stored, constant(scales)}, {{"axis", 0}, {"block_size", block}});
}

// An NPU's tensor has one scale, whatever its DequantizeLinear says.
void Writer::require_own_scale(const Tensor* x, const Quantization& quant) const {
  require(is_for_any_reader() || !is_coded(x) || !quantizes(x->dtype()) || quant == x->quant(), in_quotes(x->name),
          " would need two scales");
}

Value Writer::read(const Tensor* x, const Integers& order, const Quantization* quant) {
  const DType working = working_type(x);
  if (quant == nullptr || quant->empty()) quant = &x->quant();
  if (x->producer() == nullptr && !x->is_input()) return read_constant(x, order, *quant, Form::unsigned_values);
  require(!is_coded(x) || !quant->is_per_channel(), in_quotes(x->name), " is computed, and quantised per channel");
  if (!x->is_input() || held_type(x) != x->dtype()) require_own_scale(x, *quant);
  const Value value =
      is_coded(x) ? dequantized(held(x), x->dtype(), *quant) : with_offset(held(x), x->dtype(), working, 0);
  return order.empty() ? value : transpose(value, order);
}

Value Writer::read_int64(const Tensor* x) {
  require(is_integer(x->dtype()), in_quotes(x->name), " is ", x->dtype(), ", expected integers");
  if (x->is_constant()) return constant(Array::of_integers({INT64, x->shape()}, plain_value(x).integers()));
  return with_offset(read(x), working_type(x), INT64, 0);
}

Value Writer::read_bias(const Tensor* bias, const Tensor* x, const Tensor* weights) {
  if (is_float(bias->dtype())) return bias->rank() == 1 ? read(bias) : reshape(read(bias), {-1});
  Array value = plain_value(bias);
  value.type = {bias->dtype(), {bias->shape().elements()}, {weights->quant().scales}};
  for (float& scale : value.type.quant.scales) scale *= x->quant().scale();
  const std::vector<float>& scales = value.type.quant.scales;
  const Integers steps = value.integers();
  if (!quantizes(x->dtype()) || (scales.size() > 1 && opset() < 13) ||
      std::ranges::any_of(steps, [](int64_t step) { return step != static_cast<int32_t>(step); }))
    return constant(converted(value, FLOAT32, {}));
  const Value stored = constant(Array::of_integers({INT32, value.type.shape}, steps));
  if (scales.size() <= 1) return op("DequantizeLinear", {stored, scalar(value.type.quant.scale())});
  return op("DequantizeLinear", {stored, constant(Array::of({std::ssize(scales)}, scales))}, {{"axis", 0}});
}

Value Writer::requantized(const Tensor* like, const Value& value) {
  if (!is_coded(like) || like->quant().is_per_channel() || !quantizes(like->dtype())) return value;
  return dequantized(quantized(value, like->dtype(), like->quant()), like->dtype(), like->quant());
}

void Writer::define(const Tensor* y, Value value, const Quantization* quant) {
  if (quant == nullptr || quant->empty()) quant = &y->quant();
  require(!is_coded(y) || !quant->is_per_channel(), in_quotes(y->name), " is quantised per channel");
  require_own_scale(y, *quant);
  value = is_coded(y) ? quantized(value, y->dtype(), *quant) : with_offset(value, working_type(y), y->dtype(), 0);
  const bool can_rename = !y->is_exposed() && y->producer()->outputs().size() == 1 && is_fresh(value);
  hold(y, can_rename ? named(value, new_name(y->name)) : value);
}

// ONNX Runtime limits bytes at little cost, but an NPU needs real values around every operator. Qualcomm's compiler
// drops a Clip that has a bound at the end of the range, so one side alone is a Max or a Min.
void Writer::limit(const Tensor* y, int64_t low, int64_t high) {
  const auto [least, most] = opfit::ops::range_of(y->dtype());
  const auto stored = [&, offset = least](int64_t step) { return static_cast<double>(step - offset); };
  if (low <= least && high >= most) return;
  if (held_type(y) == UINT8 && opset() >= 12 && is_for_any_reader())
    return hold(y, clip(held(y), stored(low), stored(high), UINT8));
  const auto real = [&](int64_t step) {
    return dequantized(scalar(stored(step), held_type(y)), y->dtype(), y->quant());
  };
  if (!has("Max") || !has("Min")) {
    const auto number = [&](int64_t step) {
      return static_cast<double>(step - y->quant().zero_point()) * y->quant().scale();
    };
    return define(y, clip(read(y), number(low), number(high)));
  }
  if (low > least) define(y, op("Max", {read(y), real(low)}));
  if (high < most) define(y, op("Min", {read(y), real(high)}));
}

}  // namespace opfit::onnx

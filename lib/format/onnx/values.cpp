// How the writer converts between stored, held and working types.
#include "format/onnx/writer.hpp"
#include "ir/real_values.hpp"
#include "ops/activation.hpp"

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

Array unsigned_bytes(const Array& array) {
  if (array.type.dtype == UINT8) return array;
  std::vector<std::byte> data(array.data.size());
  std::ranges::transform(array.data.span(), data.begin(), [](std::byte value) { return value ^ std::byte{0x80}; });
  return {{UINT8, array.type.shape}, Bytes::of(std::move(data))};
}

Array plain_value(const Tensor* x) {
  require(x->is_plain_constant(), in_quotes(x->name),
          x->is_constant() ? " is stored in a compressed form" : " is a variable");
  return {x->type, x->data.slice(0, x->type.byte_size())};
}

}  // namespace

DType Writer::held_type(const Tensor* x) {
  return !is_coded(x) ? x->dtype() : bit_width(x->dtype()) == 8 ? UINT8 : INT32;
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

Value Writer::held(const Tensor* x) {
  if (x->producer() != nullptr || x->is_input()) return is_trial() ? "trial" : held_.at(x);
  const Array value = plain_value(x);
  if (held_type(x) == x->dtype() || is_trial()) return constant(value);
  return x->dtype() == INT8 ? constant(unsigned_bytes(value))
                            : with_offset(constant(value), x->dtype(), INT32, -INT16_MIN);
}

Value Writer::dequantized(const Value& quantized, DType dtype, const Quantization& quant) {
  const auto zero = static_cast<double>(quant.zero_point() - opfit::ops::range_of(dtype).min);
  if (bit_width(dtype) == 8 && has("DequantizeLinear"))
    return op("DequantizeLinear", {quantized, scalar(quant.scale()), scalar(zero, UINT8)});
  return op("Mul", {op("Sub", {cast(quantized, FLOAT32), scalar(zero)}), scalar(quant.scale())});
}

// Cast truncates, so half a step is added first.
Value Writer::quantized(const Value& reals, DType dtype, const Quantization& quant) {
  const auto [least, most] = opfit::ops::range_of(dtype);
  const auto zero = static_cast<double>(quant.zero_point() - least);
  if (bit_width(dtype) == 8 && has("QuantizeLinear"))
    return op("QuantizeLinear", {reals, scalar(quant.scale()), scalar(zero, UINT8)});
  const Value steps = op("Add", {op("Div", {reals, scalar(quant.scale())}), scalar(zero + 0.5)});
  return cast(clip(steps, 0, static_cast<double>(most - least)), bit_width(dtype) == 8 ? UINT8 : INT32);
}

Value Writer::read_constant(const Tensor* x, const Integers& order, const Quantization& quant) {
  Array value = plain_value(x);
  if (is_trial()) return "trial";
  value.type.quant = is_coded(x) ? quant : Quantization();
  const bool keeps_bytes = is_coded(x) && bit_width(x->dtype()) == 8 && has("DequantizeLinear");
  const std::string form = cat("as read ", value.type, value.type.quant.scale(), " ", value.type.quant.zero_point());
  Value& stored = large_constants_[{value.data.data(), quant.is_per_channel() ? cat(form, x->id()) : form, order}];
  if (stored.empty())
    stored = constant(keeps_bytes ? unsigned_bytes(permuted(value, order))
                                  : converted(permuted(value, order), working_type(x), {}));
  if (!keeps_bytes) return stored;
  if (!quant.is_per_channel()) return dequantized(stored, x->dtype(), quant);
  Integers zeros;
  while (zeros.size() < quant.scales.size())
    zeros.push_back(quant.zero_point(zeros.size()) - opfit::ops::range_of(x->dtype()).min);
  const Shape channels{std::ssize(zeros)};
  return op(
      "DequantizeLinear",
      {stored, constant(Array::of(channels, quant.scales)), constant(Array::of_integers({UINT8, channels}, zeros))},
      {{"axis", order.empty() ? quant.axis : std::ranges::find(order, quant.axis) - order.begin()}});
}

Value Writer::read(const Tensor* x, const Integers& order, const Quantization* quant) {
  const DType working = working_type(x);
  if (quant == nullptr || quant->empty()) quant = &x->quant();
  if (x->producer() == nullptr && !x->is_input()) return read_constant(x, order, *quant);
  require(!is_coded(x) || !quant->is_per_channel(), in_quotes(x->name), " is computed, and quantised per channel");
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
  if (bit_width(x->dtype()) != 8 || bias->dtype() != INT32 || !has("DequantizeLinear"))
    return constant(converted(value, FLOAT32, {}));
  const Value stored = constant({{INT32, value.type.shape}, value.data});
  if (scales.size() <= 1) return op("DequantizeLinear", {stored, scalar(value.type.quant.scale())});
  return op("DequantizeLinear", {stored, constant(Array::of({std::ssize(scales)}, scales))}, {{"axis", 0}});
}

Value Writer::requantized(const Tensor* like, const Value& value) {
  if (!is_coded(like) || bit_width(like->dtype()) != 8 || like->quant().is_per_channel() || !has("QuantizeLinear"))
    return value;
  return dequantized(quantized(value, like->dtype(), like->quant()), like->dtype(), like->quant());
}

void Writer::define(const Tensor* y, Value value, const Quantization* quant) {
  if (quant == nullptr || quant->empty()) quant = &y->quant();
  require(!is_coded(y) || !quant->is_per_channel(), in_quotes(y->name), " is quantised per channel");
  value = is_coded(y) ? quantized(value, y->dtype(), *quant) : with_offset(value, working_type(y), y->dtype(), 0);
  const bool can_rename = !y->is_exposed() && y->producer()->outputs().size() == 1 &&
                          nodes_.size() > first_of_operator_ && nodes_.back().outputs == Values{value};
  hold(y, can_rename ? named(value, new_name(y->name)) : value);
}

}  // namespace opfit::onnx

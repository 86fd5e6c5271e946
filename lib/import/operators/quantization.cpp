// A quantised operator is its float form between DEQUANTIZE and QUANTIZE, which quantized_fusion.hpp then joins.

#include "import/operators/layers.hpp"
#include "import/quantized.hpp"
#include "import/scope.hpp"

namespace opfit::importer {
namespace {

// The scale is input `first`, and the zero point follows it.
Coding coding_at(const OnnxNode& node, size_t first, int64_t axis = 1) {
  return {node.input(first), node.optional_input(first + 1), axis};
}

Coding stated_coding(const OnnxNode& node) {
  return {node.input(1), node.optional_input(2), node.integer("axis", 1), node.integer("block_size", 0)};
}

Value real_input(const OnnxNode& node, size_t first, int64_t axis = 1) {
  return dequantize(node.input(first), coding_at(node, first + 1, axis));
}

// Without a zero point it has the type of input `like`.
Value quantized_result(const OnnxNode& node, const Value& y, size_t first, size_t like = 0) {
  const Coding coding = coding_at(node, first);
  return quantize(y, coding, (coding.zero_point ? coding.zero_point : node.input(like)).dtype());
}

// An int32 bias counts in steps of the input's scale times the weights'.
Value real_bias(const OnnxNode& node, size_t index) {
  const Value bias = node.optional_input(index);
  return bias ? cast(bias, DType::FLOAT32) * (node.input(1) * node.input(4)) : Value();
}

Value in_stated_layout(const OnnxNode& node, const std::function<Value(const Value&)>& pool) {
  const Value x = real_input(node, 0);
  return quantized_result(node, node.flag("channels_last") ? channels_last(pool(channels_first(x))) : pool(x), 3);
}

Value integer_matmul(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  return integer_layer(matmul, a, a_zero, b, {scalar(1), b_zero, -1},
                       a.is_dynamic(-1) && b.rank() > 1 ? b.size(-2) : a.size(-1), -1);
}

Value plus_bias(const Value& y, const Value& bias) { return bias ? y + bias : y; }

// The first `count` fields of each row, as bytes. The low bits of a byte come first.
Value unpacked_fields(const Value& packed, Dim rows, Dim count, Dim bits) {
  const Array stored = packed.array();
  const Dim width = ceil_div(checked_mul(count, bits), 8);
  require(packed.dtype() == DType::UINT8 && std::ssize(stored.data) == checked_mul(rows, width), "it has ", stored.type,
          " for ", rows, " rows of ", count, " values");
  std::vector<uint8_t> values(rows * count);
  for (Dim row = 0; row < rows; ++row)
    for (Dim i = 0; i < count; ++i)
      values[row * count + i] =
          std::to_integer<int>(stored.data.data()[row * width + i * bits / 8]) >> (i * bits % 8) & ((1 << bits) - 1);
  return Scope::current().add_stored(Array::of({rows, count}, std::move(values)));
}

}  // namespace

DEFINE_IMPORT(QuantizeLinear) {
  node.ignore({"saturate", "precision"});  // for 8-bit floats, and for dividing in less than float32
  const Coding coding = stated_coding(node);
  const Value& zero = coding.zero_point;
  const int64_t stated = node.integer("output_dtype", 0);
  const DType dtype = zero ? zero.dtype() : stated != 0 ? onnx::dtype_of_code(stated) : DType::UINT8;
  return quantize(node.input(), coding, dtype,
                  onnx::has_nibbles(stated) || (zero && zero.scope()->notes[zero.tensor()].has_nibbles));
}

DEFINE_IMPORT(DequantizeLinear) {
  node.ignore({"output_dtype"});  // a float type
  return dequantize(node.input(), stated_coding(node));
}

DEFINE_IMPORT(microsoft_QuantizeLinear) { return import_QuantizeLinear(node); }
DEFINE_IMPORT(microsoft_DequantizeLinear) { return import_DequantizeLinear(node); }

DEFINE_IMPORT(DynamicQuantizeLinear) {
  const Value x = node.input();
  const auto extreme = [&](Op op) { return reduce(op, x, axes_between(0, x.rank()), false); };
  const Value low = minimum(extreme(Op::REDUCE_MIN), 0), width = maximum(extreme(Op::REDUCE_MAX), 0) - low;
  const Value scale = select(equal(width, 0), 1, width / 255);
  const Value zero = cast(clamp(make(Op::ROUND, {-low / scale}), 0, 255), DType::UINT8);
  const Value y = quantize(x, {scale, zero}, DType::UINT8);
  if (!x.is_constant()) Scope::current().notes[y.tensor()] = {.unrounded = x, .scale = scale, .zero_point = zero};
  return {y, scale, zero};
}

DEFINE_IMPORT(MatMulInteger) {
  return integer_matmul(node.input(0), node.optional_input(2), node.input(1), node.optional_input(3));
}

DEFINE_IMPORT(ConvInteger) {
  const Value weights = node.input(1), zero = node.optional_input(2);
  require(!zero || zero.shape().elements() == 1, "its input has several zero points");
  return integer_layer([&](const Value& x, const Value& filter) { return conv(node, x, filter, {}); }, node.input(),
                       zero, weights, {scalar(1), node.optional_input(3), 0},
                       weights.shape().elements(1, weights.rank()), 1);
}

DEFINE_IMPORT(microsoft_MatMulIntegerToFloat) {
  const Value sums = integer_matmul(node.input(0), node.optional_input(4), node.input(1), node.optional_input(5));
  require(node.input(2).shape().elements() == 1, "its first input has several scales");
  const Value scales = node.input(2) * node.input(3);
  return plus_bias(rescaled(cast(sums, DType::FLOAT32), scales), node.optional_input(6));
}

DEFINE_IMPORT(microsoft_DynamicQuantizeMatMul) {
  return plus_bias(dynamic_range_layer(matmul, node.input(), node.input(1), coding_at(node, 2, -1)),
                   node.optional_input(4));
}

// TFLite's blocks have float16 scales and no zero points, so the weights are expanded.
DEFINE_IMPORT(microsoft_MatMulNBits) {
  node.ignore({"accuracy_level"});  // the least precision that a runtime may compute in
  const Dim depth = node.integer("K"), rows = node.integer("N"), bits = node.integer("bits", 4),
            block = node.integer("block_size");
  require(bits == 2 || bits == 4 || bits == 8, "its weights have ", bits, " bits");
  require(std::min({depth, rows, block}) > 0 && std::max({depth, rows, block}) <= INT32_MAX,
          "its sizes are out of range");
  const Dim blocks = ceil_div(depth, block);
  const auto by_block = [&](const Value& x) { return cast(reshape(x, {rows, blocks, -1}), DType::FLOAT32); };
  Value zero = node.optional_input(3);
  if (zero && zero.dtype() == DType::UINT8) zero = unpacked_fields(zero, rows, blocks, bits);
  const Value steps = by_block(unpacked_fields(node.input(1), rows, blocks * block, bits)) -
                      (zero ? by_block(zero) : scalar(1 << (bits - 1)));
  const Value weights = reshape(steps * by_block(node.input(2)), {rows, blocks * block});
  return dense(node.input(), slice(weights, 1, 0, depth), node.optional_input(5));
}

DEFINE_IMPORT(QLinearConv) {
  return quantized_result(node, conv(node, real_input(node, 0), real_input(node, 3, 0), real_bias(node, 8)), 6);
}

DEFINE_IMPORT(QLinearMatMul) {
  return quantized_result(node, matmul(real_input(node, 0, -2), real_input(node, 3, -1)), 6);
}

// Unlike Gemm's, its alpha scales the bias too.
DEFINE_IMPORT(microsoft_QGemm) {
  const Value bias = real_bias(node, 6);
  const Value y = gemm(node, real_input(node, 0), real_input(node, 3, node.flag("transB") ? 0 : 1),
                       bias ? bias * node.real("alpha", 1) : bias);
  return node.optional_input(7) ? quantized_result(node, y, 7) : y;
}

DEFINE_IMPORT(microsoft_QLinearAdd) { return quantized_result(node, real_input(node, 0) + real_input(node, 3), 6); }
DEFINE_IMPORT(microsoft_QLinearMul) { return quantized_result(node, real_input(node, 0) * real_input(node, 3), 6); }
DEFINE_IMPORT(microsoft_QLinearSigmoid) { return quantized_result(node, sigmoid(real_input(node, 0)), 3); }
DEFINE_IMPORT(microsoft_QLinearGlobalAveragePool) { return in_stated_layout(node, global_average_pool); }

DEFINE_IMPORT(microsoft_QLinearAveragePool) {
  return in_stated_layout(node, [&](const Value& x) { return average_pool(node, x); });
}

DEFINE_IMPORT(microsoft_QLinearLeakyRelu) {
  return quantized_result(node, fused_activation(real_input(node, 0), "LeakyRelu", {node.real("alpha", 0.01)}), 3);
}

// Before opset 13, a softmax covers all axes from the stated one on.
DEFINE_IMPORT(microsoft_QLinearSoftmax) {
  const Value x = real_input(node, 0);
  const int axis = x.axis(node.integer("axis", -1));
  if (node.integer("opset") >= 13 || axis == x.rank() - 1) return quantized_result(node, softmax(x, axis), 3);
  const Sizes sizes = x.sizes();
  const Value rows =
      reshape(x, {product({sizes.begin(), sizes.begin() + axis}), product({sizes.begin() + axis, sizes.end()})});
  return quantized_result(node, reshape(softmax(rows), sizes), 3);
}

DEFINE_IMPORT(microsoft_QLinearConcat) {
  Values parts;
  for (size_t first = 2; first < node.input_count(); first += 3) parts.push_back(real_input(node, first));
  return quantized_result(node, concat(parts, node.integer("axis")), 0, 2);
}

DEFINE_IMPORT(microsoft_QLinearWhere) {
  return quantized_result(node, select(node.input(), real_input(node, 1), real_input(node, 4)), 7, 1);
}

}  // namespace opfit::importer

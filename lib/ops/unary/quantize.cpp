// Conversions between real and quantised values.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/unary/elementwise.hpp"
#include "ops/weights.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// A tensor as runs of neighbouring elements that share a scale and a zero point.
class ChannelRuns {
 public:
  ChannelRuns(const Operand& operand, std::string_view role)
      : quant_(&operand.quant()), size_(operand.size()), length_(size_) {
    const Quantization& quant = *quant_;
    require(!quant.empty(), role, " has no scale");
    for (const float scale : quant.scales) require(scale >= 0 && std::isfinite(scale), role, " has scale ", scale);
    for (const int64_t zero : quant.zero_points)
      require(zero >= INT16_MIN && zero <= INT16_MAX, role, " has zero point ", zero);
    if (!quant.is_per_channel()) return;
    const int axis = operand.shape().axis(quant.axis);
    require(std::ssize(quant.scales) == operand.shape()[axis], role, " has ", quant.scales.size(), " scales for ",
            operand.shape()[axis], " channels");
    length_ = operand.shape().elements(axis + 1, operand.rank());
  }

  // Calls visit(first, end, scale, zero point) for each.
  template <class Visit>
  void for_each(Visit visit) const {
    for (size_t first = 0; first < size_;)
      for (size_t channel = 0; channel < quant_->scales.size(); ++channel, first += length_)
        visit(first, first + length_, quant_->scales[channel], static_cast<int32_t>(quant_->zero_point(channel)));
  }

 private:
  const Quantization* quant_;
  size_t size_;
  size_t length_;
};

// What the vector kernels take: bytes with one scale. For an operand that ChannelRuns has checked.
std::optional<kernels::ByteQuantization> byte_coding(const Operand& operand) {
  if (bit_width(operand.dtype()) != 8 || operand.quant().is_per_channel()) return std::nullopt;
  return kernels::ByteQuantization{operand.dtype() == INT8 ? kernels::Element::int8 : kernels::Element::uint8,
                                   operand.quant().scale(), zero_of(operand)};
}

template <class T>
Step quantizing_step(const Call& call) {
  using Limits = std::numeric_limits<T>;
  require(std::ranges::count(call.out().quant().scales, 0.0F) == 0, "the output has scale 0");
  return [&call, runs = ChannelRuns(call.out(), "the output")] {
    runs.for_each([in = call.in().data<float>(), out = call.out().data<T>()](size_t first, size_t end, float scale,
                                                                             int32_t zero) {
      for (size_t i = first; i < end; ++i)
        out[i] =
            static_cast<T>(std::clamp<int32_t>(nearest_integer(in[i] / scale) + zero, Limits::min(), Limits::max()));
    });
  };
}

Step requantizing_step(const Call& call, Planner& planner) {
  require_per_tensor(call.in().type, "the input");
  require_per_tensor(call.out().type, "the output");
  const auto to_output = kernels::Multiplier::of(double{call.in().quant().scale()} / call.out().quant().scale());
  if (bit_width(call.in().dtype()) == 8)
    return step_by_table(call, planner, [=](int32_t x) { return kernels::rescale(x, to_output); });

  const auto requantize = [=, from = zero_of(call.in()), to = zero_of(call.out()),
                           range = range_of(call.out().dtype())](int64_t x) {
    return range.clamp(int64_t{kernels::rescale(static_cast<int32_t>(x - from), to_output)} + to);
  };
  return dispatch<int16_t, int32_t>(call.in().dtype(), [&]<class Element>(Element) {
    return dispatch<int8_t, int16_t, int32_t>(
        call.out().dtype(), [&]<class Out>(Out) { return step_by_elements<Element, Out>(call, requantize); });
  });
}

Step prepare_quantize(const Call& call, Planner& planner) {
  if (call.in().dtype() != FLOAT32) return requantizing_step(call, planner);
  Step plain =
      dispatch<int8_t, uint8_t, int16_t>(call.out().dtype(), [&]<class T>(T) { return quantizing_step<T>(call); });
  const auto coding = byte_coding(call.out());
  const auto* vector = coding ? choose_vector_kernel(planner, "quantize") : nullptr;
  if (!vector) return plain;
  return elementwise_step(call, planner, [&call, vector, coding = *coding](size_t first, size_t count) {
    vector->quantize(coding, call.in().data<float>() + first, count, call.out().data<uint8_t>() + first);
  });
}

int quantize_version(const Node& node) {
  const Tensor& output = *node.output();
  if (output.dtype() == UINT4) return 5;
  if (output.dtype() == INT4) return 4;
  if (output.quant().is_per_channel()) return 3;
  return output.dtype() == INT16 ? 2 : 1;
}

// `element(data, index)` reads one stored value.
template <class T, class Element>
Step dequantizing_step(const Call& call, Element element) {
  return [&call, element, runs = ChannelRuns(call.in(), "the input")] {
    runs.for_each([element, in = call.in().data<T>(), out = call.out().data<float>()](size_t first, size_t end,
                                                                                      float scale, int32_t zero) {
      for (size_t i = first; i < end; ++i) out[i] = scale * static_cast<float>(element(in, i) - zero);
    });
  };
}

// Some models store all weights as float16, and a table lookup is several times faster than converting.
const float* floats_by_half_bits() {
  static const std::vector<float> table = [] {
    std::vector<float> floats(size_t{UINT16_MAX} + 1);
    for (size_t bits = 0; bits < floats.size(); ++bits)
      floats[bits] = static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
    return floats;
  }();
  return table.data();
}

Step prepare_dequantize(const Call& call, Planner& planner) {
  if (call.in().dtype() == FLOAT16)
    return step_by_elements<uint16_t, float>(call,
                                             [table = floats_by_half_bits()](uint16_t bits) { return table[bits]; });
  if (is_packed(call.in().dtype()))
    return dequantizing_step<std::byte>(call, [bits = bit_width(call.in().dtype())](const std::byte* in, size_t i) {
      return packed_value(bits, in, i);
    });
  Step plain = dispatch<int8_t, uint8_t, int16_t>(call.in().dtype(), [&]<class T>(T) {
    return dequantizing_step<T>(call, [](const T* in, size_t i) { return in[i]; });
  });
  const auto coding = byte_coding(call.in());
  const auto* vector = coding ? choose_vector_kernel(planner, "dequantize") : nullptr;
  if (!vector) return plain;
  return elementwise_step(call, planner, [&call, vector, coding = *coding](size_t first, size_t count) {
    vector->dequantize(coding, call.in().data<uint8_t>() + first, count, call.out().data<float>() + first);
  });
}

int dequantize_version(const Node& node) {
  return node.input()->dtype() == INT8 && node.input()->quant().is_per_channel() ? 5 : 1;
}

// Rounds to 2^num_bits levels from min to max, which are moved so that zero is one of them.
Step prepare_fake_quant(const Call& call, Planner& /*planner*/) {
  const float min = call.options()[opt::min];
  const float max = call.options()[opt::max];
  const int64_t bits = call.options()[opt::num_bits];
  require(!call.options()[opt::narrow_range], "narrow_range is not supported");
  require(bits >= 1 && bits <= 16, "num_bits is ", bits, ", expected 1 to 16");
  require(min < max && std::isfinite(max - min), "the range is from ", min, " to ", max);

  const auto top = static_cast<float>((1 << bits) - 1);
  const float scale = (max - min) / top;
  const float zero = std::round(std::clamp(-min / scale, 0.0F, top));
  const Bounds<float> range{-zero * scale, (top - zero) * scale};
  return step_by_elements<float>(call, [=, per_unit = 1 / scale](float x) {
    return std::round((range.clamp(x) - range.min) * per_unit) * scale + range.min;
  });
}

}  // namespace

Definition quantize() {
  TypeSignatures types;
  for (const DType from : {FLOAT32, INT8, UINT8})
    for (const DType to : {INT8, UINT8, INT16}) types.emplace_back(from, std::nullopt, to);
  for (const DType to : {INT8, INT16, INT32}) types.emplace_back(INT16, std::nullopt, to);
  for (const DType to : {INT8, INT16}) types.emplace_back(INT32, std::nullopt, to);
  return {.op = Op::QUANTIZE,
          .traits = elementwise | monotonic,
          .options_table = "QuantizeOptions",
          .types = types,
          .infer = infer_same_shape,
          .prepare = prepare_quantize,
          .type_versions = {{INT4, 4}, {UINT4, 5}},
          .feature_version = quantize_version};
}

Definition dequantize() {
  TypeSignatures types;
  for (const DType from : {FLOAT16, INT2, INT4, INT8, UINT8, INT16}) types.emplace_back(from, std::nullopt, FLOAT32);
  return {.op = Op::DEQUANTIZE,
          .traits = elementwise | monotonic,
          .options_table = "DequantizeOptions",
          .types = types,
          .infer = infer_same_shape,
          .prepare = prepare_dequantize,
          .type_versions = {{INT8, 2}, {INT16, 3}, {FLOAT16, 3}, {INT4, 6}, {INT2, 7}, {UINT4, 8}},
          .feature_version = dequantize_version};
}

Definition fake_quant() {
  return {.op = Op::FAKE_QUANT,
          .traits = elementwise | monotonic | discontinuous,
          .options_table = "FakeQuantOptions",
          .types = {FLOAT32},
          .infer = infer_same_type,
          .prepare = prepare_fake_quant,
          .feature_version = [](const Node& node) { return node.options[opt::narrow_range] ? 2 : 1; }};
}

}  // namespace opfit::ops

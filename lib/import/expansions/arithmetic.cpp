// TensorFlow's arithmetic that differs from one builtin.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "import/expansions/custom_node.hpp"
#include "import/operators/einsum.hpp"

namespace opfit::importer {

using enum fb::TensorType;

namespace {

// The builtin lacks the narrow range, which starts at 1. The range is moved so that 0 is one of its steps.
Value fake_quantized(const CustomNode& node, double low, double high) {
  const int64_t bits = node.integer("num_bits", 8);
  require(bits >= 2 && bits <= 16 && low < high, "it has ", bits, " bits from ", low, " to ", high);
  if (!node.flag("narrow_range"))
    return make(Op::FAKE_QUANT, {node.input()}, {{opt::min, low}, {opt::max, high}, {opt::num_bits, bits}});
  const auto steps = static_cast<float>((1 << bits) - 2);
  const float scale = static_cast<float>(high - low) / steps;
  const float zero = std::clamp(std::round(1 - static_cast<float>(low) / scale), 1.0F, steps + 1);
  const float least = (1 - zero) * scale;
  return floor((clamp(node.input(), least, (steps + 1 - zero) * scale) - least) * (1 / scale) + 0.5) * scale + least;
}

Value truncated_quotient(const Value& a, const Value& b) {
  const Value quotient = a / b;
  return is_integer(a.dtype()) ? quotient : select(less(quotient, 0), -floor(-quotient), floor(quotient));
}

}  // namespace

DEFINE_EXPANSION(ClipByValue) { return clamp(node.input(), node.input(1), node.input(2)); }
DEFINE_EXPANSION(Div) { return node.input() / node.input(1); }
DEFINE_EXPANSION(TruncateDiv) { return truncated_quotient(node.input(), node.input(1)); }
DEFINE_EXPANSION(MulNoNan) { return select(equal(node.input(1), 0), 0, node.input() * node.input(1)); }
DEFINE_EXPANSION(IsNan) { return not_equal(node.input(), node.input()); }
DEFINE_EXPANSION(IsInf) { return greater(abs(node.input()), FLT_MAX); }
DEFINE_EXPANSION(IsFinite) { return less_equal(abs(node.input()), FLT_MAX); }
DEFINE_EXPANSION(BitwiseXor) { return make(Op::BITWISE_XOR, node.inputs()); }
DEFINE_EXPANSION(RightShift) { return make(Op::RIGHT_SHIFT, node.inputs()); }
DEFINE_EXPANSION(Real) { return make(Op::REAL, {node.input()}, {}, FLOAT32); }
DEFINE_EXPANSION(Imag) { return make(Op::IMAG, {node.input()}, {}, FLOAT32); }
DEFINE_EXPANSION(ComplexAbs) { return make(Op::COMPLEX_ABS, {node.input()}, {}, FLOAT32); }
DEFINE_EXPANSION(Einsum) { return einsum(node.attributes().text("equation"), node.inputs()); }
DEFINE_EXPANSION(FakeQuantWithMinMaxArgs) { return fake_quantized(node, node.real("min", -6), node.real("max", 6)); }
DEFINE_EXPANSION(FakeQuantWithMinMaxVars) { return fake_quantized(node, node.input(1).real(), node.input(2).real()); }

DEFINE_EXPANSION(DivNoNan) {
  const Value is_zero = equal(node.input(1), 0);
  return select(is_zero, 0, node.input() / select(is_zero, 1, node.input(1)));
}

DEFINE_EXPANSION(L2Loss) { return sum(node.input() * node.input(), axes_between(0, node.input().rank()), false) * 0.5; }

DEFINE_EXPANSION(BatchMatMul) {
  const auto operand = [&](size_t i, std::string_view is_transposed) {
    return node.flag(is_transposed) ? move_axis(node.input(i), -1, -2) : node.input(i);
  };
  return matmul(operand(0, "adj_x"), operand(1, "adj_y"));
}

DEFINE_EXPANSION(Bucketize) {
  const std::vector<double> bounds = node.attributes().reals("boundaries");
  const Value is_below = less(unsqueeze(cast(node.input(), FLOAT32), {-1}), floats(bounds, {std::ssize(bounds)}));
  return static_cast<double>(bounds.size()) - sum(cast(is_below, INT32), {-1}, false);
}

DEFINE_EXPANSION(RFFT2D) { return make(Op::RFFT2D, {node.input(), node.input(1)}, {}, COMPLEX64); }

DEFINE_EXPANSION(RFFT) {
  const Value x = unsqueeze(node.input(), {-2});
  return squeeze(make(Op::RFFT2D, {x, int32s({1, node.input(1).integer()})}, {}, COMPLEX64), {-2});
}

}  // namespace opfit::importer

// TFLite has only an exclusive or and a right shift, for up to 32 bits. The rest is arithmetic.

#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

// Between widths, a last axis holds the parts of the wider type.
Value reinterpreted(const Value& x, DType dtype) { return x.dtype() == dtype ? x : make(Op::BITCAST, {x}, {}, dtype); }

Value exclusive_or(const Value& a, const Value& b) { return make(Op::BITWISE_XOR, {a, b}); }

// a + b = (a ^ b) + 2 (a & b). The lowest bit is taken apart, so that the sum cannot overflow.
Value common_bits(const Value& a, const Value& b) {
  const Value one = scalar(1, INT32), high_a = make(Op::RIGHT_SHIFT, {a, one}),
              high_b = make(Op::RIGHT_SHIFT, {b, one});
  return high_a + high_b - exclusive_or(high_a, high_b) + (a - high_a * 2) * (b - high_b * 2);
}

// Applies a function of int32 values to integers of any width.
template <class Function>
Value on_int32_words(const Value& a, const Value& b, const Function& function) {
  const DType dtype = a.dtype();
  require(is_integer(dtype) && b.dtype() == dtype, "its inputs are ", dtype, " and ", b.dtype());
  const auto convert = bit_width(dtype) < 32 ? cast : reinterpreted;
  return convert(function(convert(a, INT32), convert(b, INT32)), dtype);
}

}  // namespace

DEFINE_IMPORT(BitwiseXor) { return on_int32_words(node.input(0), node.input(1), exclusive_or); }
DEFINE_IMPORT(BitwiseAnd) { return on_int32_words(node.input(0), node.input(1), common_bits); }

DEFINE_IMPORT(BitwiseOr) {
  return on_int32_words(node.input(0), node.input(1),
                        [](const Value& a, const Value& b) { return exclusive_or(a, b) + common_bits(a, b); });
}

DEFINE_IMPORT(BitwiseNot) {
  return on_int32_words(node.input(), node.input(), [](const Value& x, const Value&) { return -1 - x; });
}

DEFINE_IMPORT(BitShift) {
  const DType dtype = node.input().dtype(), wide = dtype == UINT32 || dtype == INT64 ? INT64 : INT32;
  require(is_integer(dtype) && dtype != UINT64 && node.has("direction"),
          "it needs a direction, and integers other than uint64");
  const int bits = bit_width(dtype);
  const Value x = cast(node.input(0), wide), given = cast(node.input(1), wide);
  const Value places = cast(select(less(given, 0), bits, minimum(given, bits)), INT32);
  Integers powers(bits + 1);  // the last is 0, which shifts everything out
  for (int i = 0; i < bits; ++i) powers[i] = static_cast<int64_t>(uint64_t{1} << i);
  const Value table = cast(constant(Array::of({bits + 1}, powers)), wide);
  if (node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return cast(x * gather(table, places, 0), dtype);
  if (wide == INT32) return cast(make(Op::RIGHT_SHIFT, {x, minimum(places, 31)}), dtype);
  // The complement of a negative number is not negative, so its quotient rounds down.
  const Value is_negative = less(x, 0), last = scalar(std::min(bits - 1, 62), INT32);
  const Value quotient = select(is_negative, -1 - x, x) / gather(table, minimum(places, last), 0);
  const Value shifted = select(greater(places, last), 0, quotient);
  return cast(select(is_negative, -1 - shifted, shifted), dtype);
}

DEFINE_IMPORT(BitCast) {
  const DType from = node.input().dtype(), to = onnx::dtype_of_code(node.integer("to"));
  require(to == computed_type(to) && bit_width(from) == bit_width(to), "it cannot read the bits of ", from, " as ", to,
          "; floats of every width are computed in float32");
  return reinterpreted(node.input(), to);
}

}  // namespace opfit::importer

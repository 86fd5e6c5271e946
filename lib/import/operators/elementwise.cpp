#include <cmath>

#include "import/onnx_node.hpp"
#include "import/quantized.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

Value fold_inputs(const OnnxNode& node, Value (*combine)(const Term&, const Term&)) {
  Value result = node.input();
  for (size_t i = 1; i < node.input_count(); ++i) result = combine(result, node.input(i));
  return result;
}

// By repeated squaring, since LiteRT's kernel takes only int32 and float32 would round large results.
Value integer_power(const Value& x, const Value& exponent) {
  const auto is_whole = [](double power) { return power == std::floor(power); };
  require(is_integer(exponent.dtype()) || (exponent.is_constant() && std::ranges::all_of(exponent.reals(), is_whole)),
          "an integer's exponent must be whole");
  // Beyond 63 only 0, 1 and -1 do not overflow, and only the parity matters.
  const Value power = cast(exponent, INT64);
  Value result = scalar(1, x.dtype()), square = x, rest = cast(minimum(abs(power), floor_mod(power, 2) + 62), INT32);
  for (int bit = 0;
       bit < 6 && (bit == 0 || !rest.is_constant() || std::ranges::any_of(rest.integers(), std::identity())); ++bit) {
    result = result * select(equal(floor_mod(rest, 2), 1), square, 1);
    square = square * square;
    rest = rest / 2;
  }
  if (power.is_constant() && std::ranges::none_of(power.integers(), [](int64_t value) { return value < 0; }))
    return result;
  return select(both(less(power, 0), not_equal(abs(x), 1)), 0, result);
}

Value logical_not(const Value& x) { return make(Op::LOGICAL_NOT, {x}); }

// A cast to a narrower float changes nothing, since all floats are computed in float32.
Value converted(const Value& x, DType dtype) {
  return dtype == BOOL && x.dtype() != BOOL ? not_equal(x, 0) : cast(x, computed_type(dtype));
}

}  // namespace

DEFINE_IMPORT(Add) { return node.input(0) + node.input(1); }
DEFINE_IMPORT(Sub) { return node.input(0) - node.input(1); }
DEFINE_IMPORT(Mul) { return rescaled(node.input(0), node.input(1)); }
DEFINE_IMPORT(Div) { return node.input(0) / node.input(1); }
DEFINE_IMPORT(Max) { return fold_inputs(node, maximum); }
DEFINE_IMPORT(Min) { return fold_inputs(node, minimum); }
DEFINE_IMPORT(Sum) { return fold_inputs(node, operator+); }
DEFINE_IMPORT(Mean) { return fold_inputs(node, operator+) / static_cast<double>(node.input_count()); }

DEFINE_IMPORT(Mod) {
  const Value a = node.input(0), b = node.input(1);
  if (!node.flag("fmod")) return floor_mod(a, b);
  const Value size = floor_mod(abs(a), abs(b));
  return select(less(a, 0), -size, size);
}

DEFINE_IMPORT(Pow) {
  const Value x = node.input(0), exponent = node.input(1);
  if (x.dtype() == FLOAT32) return make(Op::POW, {x, cast(exponent, FLOAT32)});
  return integer_power(x, exponent);
}

DEFINE_IMPORT(Abs) { return abs(node.input()); }
DEFINE_IMPORT(Neg) { return -node.input(); }
DEFINE_IMPORT(Reciprocal) { return 1 / node.input(); }
DEFINE_IMPORT(Sqrt) { return sqrt(node.input()); }
DEFINE_IMPORT(Exp) { return exp(node.input()); }
DEFINE_IMPORT(Log) { return log(node.input()); }
DEFINE_IMPORT(Floor) { return floor(node.input()); }
DEFINE_IMPORT(Ceil) { return make(Op::CEIL, {node.input()}); }
DEFINE_IMPORT(Round) { return make(Op::ROUND, {node.input()}); }
DEFINE_IMPORT(Sin) { return make(Op::SIN, {node.input()}); }
DEFINE_IMPORT(Cos) { return make(Op::COS, {node.input()}); }

DEFINE_IMPORT(Sign) {
  const Value x = node.input();
  return x.dtype() == FLOAT32 ? make(Op::SIGN, {x}) : cast(greater(x, 0), x.dtype()) - cast(less(x, 0), x.dtype());
}

// TensorFlow has the same functions under the same names.
#define DEFINE_AS_CUSTOM(type) \
  DEFINE_IMPORT(type) { return make_custom(#type, {node.input()}); }
DEFINE_AS_CUSTOM(Acos)
DEFINE_AS_CUSTOM(Acosh)
DEFINE_AS_CUSTOM(Asin)
DEFINE_AS_CUSTOM(Asinh)
DEFINE_AS_CUSTOM(Atan)
DEFINE_AS_CUSTOM(Atanh)
DEFINE_AS_CUSTOM(Cosh)
DEFINE_AS_CUSTOM(Erf)
DEFINE_AS_CUSTOM(Sinh)
DEFINE_AS_CUSTOM(Softplus)
DEFINE_AS_CUSTOM(Softsign)
DEFINE_AS_CUSTOM(Tan)
#undef DEFINE_AS_CUSTOM

// LiteRT's arithmetic turns an infinity into the largest float, so these two select theirs.
DEFINE_IMPORT(Expm1) {
  const Value x = node.input(), power = exp(x);
  return select(equal(power, INFINITY), power, make_custom("Expm1", {x}));
}

// The rounding of 1 + x is divided out again.
DEFINE_IMPORT(Log1p) {
  const Value x = node.input(), sum = x + 1, logarithm = log(sum);
  return select(either(equal(sum, 1), equal(x, INFINITY)), x,
                select(equal(sum, 0), logarithm, logarithm * (x / (sum - 1))));
}

DEFINE_IMPORT(Equal) { return equal(node.input(0), node.input(1)); }
DEFINE_IMPORT(Less) { return less(node.input(0), node.input(1)); }
DEFINE_IMPORT(LessOrEqual) { return less_equal(node.input(0), node.input(1)); }
DEFINE_IMPORT(Greater) { return greater(node.input(0), node.input(1)); }
DEFINE_IMPORT(GreaterOrEqual) { return greater_equal(node.input(0), node.input(1)); }
DEFINE_IMPORT(And) { return both(node.input(0), node.input(1)); }
DEFINE_IMPORT(Or) { return either(node.input(0), node.input(1)); }
DEFINE_IMPORT(Xor) { return not_equal(node.input(0), node.input(1)); }
DEFINE_IMPORT(Not) { return logical_not(node.input()); }
DEFINE_IMPORT(Where) { return select(node.input(0), node.input(1), node.input(2)); }
DEFINE_IMPORT(IsNaN) { return not_equal(node.input(), node.input()); }

DEFINE_IMPORT(IsInf) {
  const Value x = node.input();
  const bool finds_negative = node.flag("detect_negative", true), finds_positive = node.flag("detect_positive", true);
  if (finds_negative == finds_positive) return finds_positive ? equal(abs(x), INFINITY) : less(x, x);
  return equal(x, finds_positive ? INFINITY : -INFINITY);
}

DEFINE_IMPORT(Cast) {
  node.ignore({"saturate", "round_mode"});  // they concern 8-bit floats
  return converted(node.input(), onnx::dtype_of_code(node.integer("to")));
}

DEFINE_IMPORT(CastLike) {
  node.ignore({"saturate", "round_mode"});
  return converted(node.input(), node.input(1).dtype());
}

DEFINE_IMPORT(Identity) { return node.input(); }

DEFINE_IMPORT(Dropout) {
  node.ignore({"ratio", "seed"});
  const Value x = node.input(), ratio = node.optional_input(1), is_training = node.optional_input(2);
  require(!is_training || is_training.integer() == 0 || (ratio && ratio.real() == 0), "it is in training mode");
  return {x, node.has_output(1) ? full(x.sizes(), scalar(1, node.opset() < 10 ? x.dtype() : BOOL)) : Value()};
}

}  // namespace opfit::importer

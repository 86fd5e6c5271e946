// The constants and elementwise arithmetic of math.hpp.

#include <cfloat>
#include <cmath>

#include "import/math.hpp"
#include "import/scope.hpp"
#include "ops/operators.hpp"
#include "transforms/lower/types/value_range.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

// TFLite's kernels take these for quantised values.
bool is_narrow(DType dtype) { return is_integer(dtype) && bit_width(dtype) < 32; }

Value binary(Op op, const Term& left, const Term& right, const Result& result = {}) {
  const Value a = left.as(right), b = right.as(left);
  require(a.dtype() == b.dtype(), "its inputs are ", a.dtype(), " and ", b.dtype());
  if (!is_narrow(a.dtype())) return make(op, {a, b}, {}, result);
  return cast(make(op, {cast(a, INT32), cast(b, INT32)}, {}, result), result.dtype.value_or(a.dtype()));
}

// The analysis takes an unknown value for any int32, so its bounds count only well inside that range.
bool is_small(const Value& x) {
  if (x.scope()->trace_of(x.tensor()) != nullptr) return true;
  const transforms::ValueRange range = transforms::range_of(x.tensor());
  return range.min > INT32_MIN / 2 && range.max < INT32_MAX / 2;
}

// LiteRT cannot divide int64. Each round finds 22 more bits of the quotient of a multiple of b.
Value long_quotient(const Value& a, const Value& b) {
  const Value remainder = floor_mod(abs(a), abs(b)), divisor = cast(b, FLOAT32);
  const Value multiple = select(less(a, 0), a + remainder, a - remainder);
  Value quotient = scalar(0, INT64);
  for (int round = 0; round < 3; ++round)
    quotient = quotient + cast(make(Op::ROUND, {cast(multiple - quotient * b, FLOAT32) / divisor}), INT64);
  return quotient;
}

}  // namespace

Values make_all(Op op, const Values& inputs, const Settings& settings, const std::vector<Result>& results) {
  const std::string_view table = ops::find_definition(op)->options_table;
  return Scope::current().add({.op = op, .options = table.empty() ? Options() : Options(table, settings)}, inputs,
                              results);
}

Value make(Op op, const Values& inputs, const Settings& settings, const Result& result) {
  return make_all(op, inputs, settings, {result}).front();
}

Value make_sized(Op op, const Values& inputs, const Settings& settings, const Sizes& sizes, const Result& result) {
  return make_all_sized(op, inputs, settings, sizes, {result}).front();
}

Values make_all_sized(Op op, const Values& inputs, const Settings& settings, const Sizes& sizes,
                      const std::vector<Result>& results) {
  return Scope::current().add({.op = op, .options = Options(ops::find_definition(op)->options_table, settings)}, inputs,
                              results, sizes);
}

Value make_custom(std::string_view kind, const Values& inputs, Options options) {
  const auto custom =
      std::make_shared<CustomOperator>(CustomOperator{.name = std::string(kind), .kind = std::string(kind)});
  return Scope::current()
      .add({.op = Op::CUSTOM, .options = std::move(options), .custom = custom}, inputs, {Result()})
      .front();
}

DType computed_type(DType dtype) { return is_float(dtype) ? FLOAT32 : dtype; }

Value constant(const Array& array) {
  Scope& scope = Scope::current();
  if (array.type.dtype == computed_type(array.type.dtype)) return {scope.builder().constant(array), &scope};
  std::vector<float> values(array.type.shape.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    // The largest double stands for "no limit" or "masked", and must not become infinite.
    const double real = load_real(array.type.dtype, array.data.data(), i);
    values[i] = static_cast<float>(std::isfinite(real) ? std::clamp<double>(real, -FLT_MAX, FLT_MAX) : real);
  }
  return constant(Array::of(array.type.shape, std::move(values)));
}

Value floats(const std::vector<double>& values, const Shape& shape) {
  return constant(Array::of_reals({FLOAT32, shape}, values));
}

Value int32s(const Integers& values) { return int32s(values, {std::ssize(values)}); }

Value int32s(const Integers& values, const Shape& shape) {
  return {Scope::current().builder().int32s(values, shape), &Scope::current()};
}

Value scalar(double value, DType dtype) { return constant(Array::of_reals({dtype}, {value})); }

Value full(const Sizes& sizes, const Value& element) {
  if (sizes.empty()) return reshape(element, {});
  return make_sized(Op::FILL, {to_value(sizes), reshape(element, {})}, {}, sizes);
}

Value iota(const Size& count, int64_t axis, int rank) {
  const Value positions =
      make_sized(Op::RANGE, {scalar(0, INT32), reshape(to_value({count}), {}), scalar(1, INT32)}, {}, {count});
  Sizes sizes(rank, 1);
  sizes[Shape(rank).axis(axis)] = count;
  return reshape(positions, sizes);
}

Value Term::as(const Term& other) const {
  return number_ ? scalar(*number_, other.number_ ? FLOAT32 : other.value_.dtype()) : value_;
}

Value operator+(const Term& a, const Term& b) { return binary(Op::ADD, a, b); }
Value operator-(const Term& a, const Term& b) { return binary(Op::SUB, a, b); }
Value operator*(const Term& a, const Term& b) { return binary(Op::MUL, a, b); }
Value operator-(const Value& x) { return is_narrow(x.dtype()) ? 0 - x : make(Op::NEG, {x}); }

Value operator/(const Term& a, const Term& b) {
  const Value x = a.as(b), y = b.as(a);
  if (x.dtype() != INT64) return binary(Op::DIV, x, y);
  return is_small(x) && is_small(y) ? cast(cast(x, INT32) / cast(y, INT32), INT64) : long_quotient(x, y);
}

Value floor_mod(const Term& a, const Term& b) { return binary(Op::FLOOR_MOD, a, b); }
Value maximum(const Term& a, const Term& b) { return binary(Op::MAXIMUM, a, b); }
Value minimum(const Term& a, const Term& b) { return binary(Op::MINIMUM, a, b); }
Value clamp(const Value& x, const Term& low, const Term& high) { return minimum(maximum(x, low), high); }
Value equal(const Term& a, const Term& b) { return binary(Op::EQUAL, a, b, BOOL); }
Value not_equal(const Term& a, const Term& b) { return binary(Op::NOT_EQUAL, a, b, BOOL); }
Value less(const Term& a, const Term& b) { return binary(Op::LESS, a, b, BOOL); }
Value less_equal(const Term& a, const Term& b) { return binary(Op::LESS_EQUAL, a, b, BOOL); }
Value greater(const Term& a, const Term& b) { return binary(Op::GREATER, a, b, BOOL); }
Value greater_equal(const Term& a, const Term& b) { return binary(Op::GREATER_EQUAL, a, b, BOOL); }
Value both(const Value& a, const Value& b) { return make(Op::LOGICAL_AND, {a, b}); }
Value either(const Value& a, const Value& b) { return make(Op::LOGICAL_OR, {a, b}); }

Value select(const Value& condition, const Term& a, const Term& otherwise) {
  return make(Op::SELECT_V2, {condition, a.as(otherwise), otherwise.as(a)});
}

Value cast(const Value& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return make(Op::CAST, {x}, {{opt::in_data_type, x.dtype()}, {opt::out_data_type, dtype}}, dtype);
}

Value abs(const Value& x) {
  return x.dtype() == FLOAT32 || x.dtype() == INT32 ? make(Op::ABS, {x}) : select(less(x, 0), -x, x);
}

}  // namespace opfit::importer

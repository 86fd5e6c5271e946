#pragma once

#include "import/value.hpp"

// The mathematics that operators are imported with. Everything broadcasts as in NumPy and takes dynamic axes, or else
// refuses them. Results that are known fold to constants.
namespace opfit::importer {

// Any builtin. By default the result has the type of the data operand.
Value make(Op op, const Values& inputs, const Settings& settings = {}, const Result& result = {});
Values make_all(Op op, const Values& inputs, const Settings& settings, const std::vector<Result>& results);
// For a builtin whose output shape may be a computed input.
Value make_sized(Op op, const Values& inputs, const Settings& settings, const Sizes& sizes, const Result& result = {});
Values make_all_sized(Op op, const Values& inputs, const Settings& settings, const Sizes& sizes,
                      const std::vector<Result>& results);
// One of lib/ops/custom, which a later pass replaces with builtins.
Value make_custom(std::string_view kind, const Values& inputs, Options options = {});

// Constants. Floats of every width are computed in float32, so constant() converts them.
Value constant(const Array& array);
Value floats(const std::vector<double>& values, const Shape& shape);
Value int32s(const Integers& values);
Value int32s(const Integers& values, const Shape& shape);
Value scalar(double value, DType dtype = DType::FLOAT32);
Value full(const Sizes& sizes, const Value& element);
// 0, 1, ... as int32, along one axis of a tensor of this rank whose other sizes are 1.
Value iota(const Size& count, int64_t axis = 0, int rank = 1);
DType computed_type(DType dtype);

// An operand of arithmetic. A number takes the type of the other operand.
class Term {
 public:
  Term(Value value) : value_(std::move(value)) {}
  Term(double number) : number_(number) {}
  Value as(const Term& other) const;

 private:
  Value value_;
  std::optional<double> number_;
};

// Integers wrap, and their division rounds towards zero.
Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
Value operator/(const Term& a, const Term& b);
Value operator-(const Value& x);
Value floor_mod(const Term& a, const Term& b);
Value maximum(const Term& a, const Term& b);
Value minimum(const Term& a, const Term& b);
Value clamp(const Value& x, const Term& low, const Term& high);
Value equal(const Term& a, const Term& b);
Value not_equal(const Term& a, const Term& b);
Value less(const Term& a, const Term& b);
Value less_equal(const Term& a, const Term& b);
Value greater(const Term& a, const Term& b);
Value greater_equal(const Term& a, const Term& b);
Value both(const Value& a, const Value& b);
Value either(const Value& a, const Value& b);
Value select(const Value& condition, const Term& a, const Term& otherwise);
Value cast(const Value& x, DType dtype);
Value abs(const Value& x);
inline Value exp(const Value& x) { return make(Op::EXP, {x}); }
inline Value log(const Value& x) { return make(Op::LOG, {x}); }
inline Value sqrt(const Value& x) { return make(Op::SQRT, {x}); }
inline Value rsqrt(const Value& x) { return make(Op::RSQRT, {x}); }
inline Value floor(const Value& x) { return make(Op::FLOOR, {x}); }
inline Value relu(const Value& x) { return make(Op::RELU, {x}); }
inline Value tanh(const Value& x) { return make(Op::TANH, {x}); }
inline Value sigmoid(const Value& x) { return make(Op::LOGISTIC, {x}); }
inline Value gelu(const Value& x, bool by_tanh) { return make(Op::GELU, {x}, {{opt::approximate, by_tanh}}); }

// SUM, MEAN, REDUCE_MAX and their like. Over no axes it gives `x`.
Value reduce(Op op, const Value& x, Integers axes, bool keeps_dims = true);
inline Value sum(const Value& x, const Integers& axes, bool keeps_dims = true) {
  return reduce(Op::SUM, x, axes, keeps_dims);
}
inline Value mean(const Value& x, const Integers& axes, bool keeps_dims = true) {
  return reduce(Op::MEAN, x, axes, keeps_dims);
}
// The first largest, as int32, without the axis.
Value arg_max(const Value& x, int64_t axis);
Value softmax(const Value& x, int64_t axis = -1);
// As numpy.matmul. A constant matrix makes it a FULLY_CONNECTED.
Value matmul(const Value& a, const Value& b);
// x times the transpose of `weights`, plus a bias that may be omitted.
Value dense(const Value& x, const Value& weights, const Value& bias = {});
// (x - mean) / sqrt(variance + epsilon), and x / sqrt(mean of squares + epsilon).
Value standardize(const Value& x, const Integers& axes, double epsilon);
Value rms_normalize(const Value& x, const Integers& axes, double epsilon);

// One size may be -1.
Value reshape(const Value& x, Sizes sizes);
Value unsqueeze(Value x, Integers axes);
Value squeeze(const Value& x, Integers axes);
// With axes of size 1 in front.
Value widen(const Value& x, int rank);
Value transpose(const Value& x, const Integers& permutation);
Value move_axis(const Value& x, int64_t from, int64_t to);
inline Value channels_last(const Value& x) { return move_axis(x, 1, -1); }
inline Value channels_first(const Value& x) { return move_axis(x, -1, 1); }
Value broadcast_to(const Value& x, const Sizes& sizes);
Value concat(Values parts, int64_t axis);
Value stack(Values parts, int64_t axis);
Values split(const Value& x, int64_t axis, const Integers& lengths);
Values split_evenly(const Value& x, int64_t axis, Dim count);
Value reverse(const Value& x, int64_t axis);

// As in Python: negative bounds count from the end, and those beyond the axis are clamped.
inline constexpr Dim to_end = INT32_MAX;
struct Range {
  int64_t axis;
  Size begin;
  Size end;
  Dim step = 1;
};
Value slice(const Value& x, const std::vector<Range>& ranges);
inline Value slice(const Value& x, int64_t axis, const Size& begin, const Size& end, Dim step = 1) {
  return slice(x, {{axis, begin, end, step}});
}
// x[index] along an axis, which goes.
Value pick(const Value& x, int64_t axis, Dim index);
// No index may be negative; see from_start.
Value gather(const Value& x, const Value& indices, int64_t axis);
// Indices into an axis of this length as int32, with the negative ones counted from its end.
Value from_start(const Value& indices, const Size& length);
// A row of coordinates for each true element, as int64. Their number is known only at run time.
Value true_positions(const Value& mask);
// By axis. A negative amount crops. Without `value` it pads with zeros.
Value pad(Value x, const Integers& before, const Integers& after, const Value& value = {});

// first, first + 1, ... last - 1
Integers axes_between(int first, int last);

}  // namespace opfit::importer

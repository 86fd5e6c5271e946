#include "import/value.hpp"

#include <numeric>

#include "import/math.hpp"
#include "import/scope.hpp"

namespace opfit::importer {
namespace {

constexpr Dim max_sizes = 4096;

Size computed_size(Op op, const Size& a, const Size& b) {
  return make(op, {to_value({a}), to_value({b})}).as_sizes().front();
}

}  // namespace

Value Value::sequence_of(Values items) {
  Value sequence;
  sequence.items_ = std::make_shared<const Values>(std::move(items));
  return sequence;
}

const Values& Value::items() const {
  require(is_sequence(), "an input is not a sequence");
  return *items_;
}

Tensor* Value::tensor() const {
  require(tensor_ != nullptr, is_sequence() ? "an input is a sequence, expected a tensor" : "an input is missing");
  return tensor_;
}

Dim Value::dim(int64_t given) const {
  if (is_dynamic(given)) fail("it needs a fixed size for axis ", axis(given), " of its input ", open_shape(tensor()));
  return tensor()->shape()[axis(given)];
}

Shape Value::shape() const {
  for (int i = 0; i < rank(); ++i) dim(i);
  return tensor()->shape();
}

Size Value::size(int64_t given) const {
  return is_dynamic(given) ? Scope::current().size_of(*this, axis(given)) : dim(given);
}

Sizes Value::sizes() const {
  Sizes all;
  for (int i = 0; i < rank(); ++i) all.push_back(size(i));
  return all;
}

bool Value::is_constant() const { return tensor_ != nullptr && scope_->is_known(tensor_); }

Array Value::array() const {
  require(tensor() != nullptr && is_constant(), "an input that must be a constant is computed");
  return scope_->value_of(tensor_);
}

Integers Value::integers() const {
  require(!is_float(dtype()), "an input is ", dtype(), ", expected integers");
  return array().integers();
}

int64_t Value::integer() const { return cast(*this, DType::INT64).array().integer(); }

Sizes Value::as_sizes() const {
  if (is_constant()) return sizes_of(Shape(integers()));
  const Dim count = shape().elements();
  require(count <= max_sizes && is_integer(dtype()), "it takes ", tensor_->type, " for a list of sizes");
  const Trace* trace = scope_->trace_of(tensor_);
  const Integers examples = trace != nullptr ? trace->example.integers() : Integers(count, 1);
  const Value list = cast(reshape(*this, {count}), DType::INT32);
  Sizes sizes;
  for (Dim i = 0; i < count; ++i) {
    const DimName name = trace != nullptr ? trace->names[i] : new_dim_name();
    sizes.push_back(name == nullptr ? examples[i] : Size(examples[i], name, slice(list, 0, i, i + 1)));
  }
  return sizes;
}

Dim Size::fixed() const {
  require(is_fixed(), "it needs a fixed size where the model computes one");
  return stand_in;
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return checked_add(a.stand_in, b.stand_in);
  return a.is(0) ? b : b.is(0) ? a : computed_size(Op::ADD, a, b);
}

Size operator-(const Size& a, const Size& b) {
  return b.is_fixed() ? a + checked_mul(b.stand_in, -1) : computed_size(Op::SUB, a, b);
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return checked_mul(a.stand_in, b.stand_in);
  return a.is(1) ? b : b.is(1) ? a : computed_size(Op::MUL, a, b);
}

Size operator/(const Size& a, const Size& b) {
  require(b.stand_in > 0, "it divides a size by ", b.stand_in);
  if (a.is_fixed() && b.is_fixed()) return a.stand_in / b.stand_in - (a.stand_in % b.stand_in < 0 ? 1 : 0);
  return b.is(1) ? a : computed_size(Op::FLOOR_DIV, a, b);
}

Size product(const Sizes& sizes) { return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies()); }

Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Value to_value(const Sizes& sizes) {
  Values parts;
  Integers run;
  for (const Size& size : sizes) {
    if (size.is_fixed()) {
      run.push_back(size.stand_in);
      continue;
    }
    if (!run.empty()) parts.push_back(int32s(std::exchange(run, {})));
    parts.push_back(size.at_run_time);
  }
  if (!run.empty() || parts.empty()) parts.push_back(int32s(run));
  return concat(parts, 0);
}

}  // namespace opfit::importer

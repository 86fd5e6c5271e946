#pragma once

#include "rewrite/builder.hpp"

namespace opfit::importer {

class Scope;
class Value;
struct Size;
using Values = std::vector<Value>;
using Sizes = std::vector<Size>;

// A node is invalid for the fixed shapes of its inputs, so it would fail in any runtime.
class ShapeMismatch : public Error {
 public:
  using Error::Error;
};

// An ONNX value: a tensor in ONNX's own layout, a sequence of values, or nothing for an omitted input.
//
// A dynamic axis stores a stand-in size, which must never end up in a constant. So dim() and shape() refuse a dynamic
// axis, and code that can handle one asks for size() or sizes().
class Value {
 public:
  Value() = default;
  Value(Tensor* tensor, Scope* scope) : tensor_(tensor), scope_(scope) {}
  static Value sequence_of(Values items);

  explicit operator bool() const { return tensor_ != nullptr || is_sequence(); }
  bool is_sequence() const { return items_ != nullptr; }
  // Asking for what the value is not is an Error, here and below.
  const Values& items() const;
  Tensor* tensor() const;
  Scope* scope() const { return scope_; }

  DType dtype() const { return tensor()->dtype(); }
  int rank() const { return tensor()->rank(); }
  // Every axis here and in math.hpp may count from the end.
  int axis(int64_t given) const { return tensor()->shape().axis(given); }
  bool is_static() const { return tensor()->is_static(); }
  bool is_dynamic(int64_t given) const { return tensor()->is_dynamic(axis(given)); }
  bool is_empty() const { return is_static() && shape().elements() == 0; }
  Dim dim(int64_t given) const;
  Shape shape() const;
  Size size(int64_t given) const;
  Sizes sizes() const;

  // Whether it is known now. It need not be stored yet: a large FILL is computed when it is asked for.
  bool is_constant() const;
  Array array() const;
  Integers integers() const;
  int64_t integer() const;
  std::vector<double> reals() const { return array().reals(); }
  double real() const { return array().real(); }
  // The elements of a list of sizes, each known now or not.
  Sizes as_sizes() const;

 private:
  Tensor* tensor_ = nullptr;
  Scope* scope_ = nullptr;
  std::shared_ptr<const Values> items_;
};

// A length or an index that is fixed, or that the model computes when it runs.
struct Size {
  Size(Dim fixed) : stand_in(fixed) {}
  Size(Dim example, DimName known_as, Value computed)
      : stand_in(example), name(std::move(known_as)), at_run_time(std::move(computed)) {}

  bool is_fixed() const { return name == nullptr; }
  bool is(Dim size) const { return is_fixed() && stand_in == size; }
  // An Error unless it is.
  Dim fixed() const;

  Dim stand_in;
  DimName name;
  Value at_run_time;  // int32[1]
};

Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
Size operator/(const Size& a, const Size& b);  // rounds down
Size product(const Sizes& sizes);
Sizes sizes_of(const Shape& shape);
// As an int32 vector.
Value to_value(const Sizes& sizes);

}  // namespace opfit::importer

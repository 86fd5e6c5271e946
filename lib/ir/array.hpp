#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "ir/type.hpp"

namespace opfit {

// A value that stands alone: an input or a result. Row-major, in the machine's byte order.
struct Array {
  Type type;
  Bytes data;

  template <class T>
  static Array of(Shape shape, std::vector<T> values) {
    return {{dtype_of<T>(), std::move(shape)}, Bytes::of(std::move(values))};
  }
  // These two convert each value to the type's elements, without applying its quantisation.
  static Array of_reals(Type type, const std::vector<double>& values);
  static Array of_integers(Type type, const std::vector<int64_t>& values);

  std::vector<double> reals() const;
  std::vector<int64_t> integers() const;
  // The only element. It is an Error if there are more, or none.
  double real() const;
  int64_t integer() const;

  bool operator==(const Array&) const = default;
};

struct NamedArray {
  std::string name;
  Array array;
};

}  // namespace opfit

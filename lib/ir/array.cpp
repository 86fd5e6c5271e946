#include "ir/array.hpp"

namespace opfit {
namespace {

template <class T>
Array array_of(Type type, const std::vector<T>& values, void (*store)(DType, std::byte*, size_t, T)) {
  require(std::ssize(values) == type.shape.elements(), count_of(values.size(), "value"), " cannot fill ", type);
  std::vector<std::byte> data(type.byte_size());
  for (size_t i = 0; i < values.size(); ++i) store(type.dtype, data.data(), i, values[i]);
  return {std::move(type), Bytes::of(std::move(data))};
}

template <class T>
std::vector<T> values_of(const Array& array, T (*load)(DType, const std::byte*, size_t)) {
  require(array.data.size() >= array.type.byte_size(), array.data.size(), " bytes cannot fill ", array.type);
  std::vector<T> values(array.type.shape.elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = load(array.type.dtype, array.data.data(), i);
  return values;
}

template <class T>
T only_value_of(const Array& array, T (*load)(DType, const std::byte*, size_t)) {
  require(array.type.shape.elements() == 1, "found ", array.type, ", expected one element");
  return values_of(array, load).front();
}

}  // namespace

Array Array::of_reals(Type type, const std::vector<double>& values) {
  return array_of(std::move(type), values, store_real);
}

Array Array::of_integers(Type type, const std::vector<int64_t>& values) {
  return array_of(std::move(type), values, store_integer);
}

double Array::real() const { return only_value_of(*this, load_real); }
int64_t Array::integer() const { return only_value_of(*this, load_integer); }

std::vector<double> Array::reals() const { return values_of(*this, load_real); }

std::vector<int64_t> Array::integers() const { return values_of(*this, load_integer); }

}  // namespace opfit

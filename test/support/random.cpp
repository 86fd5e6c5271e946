#include "support/random.hpp"

#include "ops/activation.hpp"

namespace opfit::test {

uint64_t Random::next() {
  state_ = state_ * 6364136223846793005U + 1442695040888963407U;
  const uint64_t mixed = (state_ ^ state_ >> 32) * 0xd6e8feb86659fd93U;
  return mixed ^ mixed >> 32;
}

int64_t Random::between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(next() % static_cast<uint64_t>(most - least + 1));
}

double Random::real(double least, double most) {
  return least + (most - least) * static_cast<double>(next() >> 11) * 0x1p-53;
}

Shape Random::shape(int rank, Dim longest) {
  Shape dims(rank);
  for (Dim& size : dims) size = between(1, longest);
  return dims;
}

Type Random::type(DType dtype, Shape shape) {
  if (dtype == DType::INT16) return {dtype, std::move(shape), Quantization::per_tensor(real(1e-4, 1e-3), 0)};
  if (dtype != DType::INT8 && dtype != DType::UINT8) return {dtype, std::move(shape)};
  const auto [min, max] = ops::range_of(dtype);
  const auto scale = static_cast<float>(real(0.01, 0.1));
  return {dtype, std::move(shape), Quantization::per_tensor(scale, between(min, max))};
}

Array Random::array(const Type& type) {
  ops::Bounds<int64_t> range{type.dtype == DType::BOOL ? 0 : -100, type.dtype == DType::BOOL ? 1 : 100};
  if (is_integer(type.dtype) && bit_width(type.dtype) <= 16) range = ops::range_of(type.dtype);
  std::vector<double> values(type.shape.elements());
  for (double& value : values)
    value = is_float(type.dtype) ? real(-4, 4) : static_cast<double>(between(range.min, range.max));
  return Array::of_reals(type, values);
}

Array Random::array_with_ties(const Type& type) {
  const double lowest = is_integer(type.dtype) && bit_width(type.dtype) <= 16 ? ops::range_of(type.dtype).min : -3;
  std::vector<double> values(type.shape.elements());
  for (double& value : values) value = lowest + pick({0, 0, 1, 3});
  return Array::of_reals(type, values);
}

}  // namespace opfit::test

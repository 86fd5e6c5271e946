#include "kernels/fourier/fourier.hpp"

#include <algorithm>
#include <numbers>

namespace opfit::kernels {
namespace {

// std::complex multiplies through a slow library call, to handle infinities.
std::complex<double> turned(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

}  // namespace

RealFourier::RealFourier(size_t height, size_t width)
    : height_(height), width_(width), roots_(std::max(height, width) / 2) {
  for (size_t k = 0; k < roots_.size(); ++k)
    roots_[k] = std::polar(1.0, -std::numbers::pi * static_cast<double>(k) / static_cast<double>(roots_.size()));
}

// Cooley and Tukey's algorithm, in place.
void RealFourier::transform(Complex* values, size_t length) const {
  for (size_t index = 1, reversed = 0; index < length; ++index) {
    size_t bit = length / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (index < reversed) std::swap(values[index], values[reversed]);
  }
  for (size_t half = 1, stride = roots_.size(); half < length; half *= 2, stride /= 2)
    for (Complex* block = values; block != values + length; block += 2 * half)
      for (size_t k = 0; k < half; ++k) {
        const Complex odd = turned(block[half + k], roots_[k * stride]);
        block[half + k] = block[k] - odd;
        block[k] += odd;
      }
}

// Even and odd samples go through one transform of half the length, as real and imaginary parts.
void RealFourier::transform_row(const float* row, size_t columns, Complex* out) const {
  const auto sample = [&](size_t index) { return index < columns ? double{row[index]} : 0.0; };
  if (width_ == 1) {
    out[0] = sample(0);
    return;
  }
  const size_t half = width_ / 2;
  for (size_t k = 0; k < half; ++k) out[k] = {sample(2 * k), sample(2 * k + 1)};
  transform(out, half);
  out[half] = out[0].real() - out[0].imag();
  out[0] = out[0].real() + out[0].imag();
  const size_t stride = roots_.size() / half;
  for (size_t k = 1; 2 * k <= half; ++k) {
    const Complex mirrored = std::conj(out[half - k]);
    const Complex even = (out[k] + mirrored) * 0.5;
    const Complex odd = turned(turned(out[k] - mirrored, {0, -0.5}), roots_[k * stride]);
    out[k] = even + odd;
    out[half - k] = std::conj(even - odd);
  }
}

void RealFourier::run(const float* image, size_t rows, size_t columns, std::complex<float>* spectrum,
                      void* scratch) const {
  auto* column = static_cast<Complex*>(scratch);
  Complex* by_rows = column + height_;
  rows = std::min(rows, height_);
  for (size_t y = 0; y < rows; ++y) transform_row(image + y * columns, columns, by_rows + y * bins());
  for (size_t x = 0; x < bins(); ++x) {
    for (size_t y = 0; y < height_; ++y) column[y] = y < rows ? by_rows[y * bins() + x] : Complex();
    transform(column, height_);
    for (size_t y = 0; y < height_; ++y) spectrum[y * bins() + x] = std::complex<float>(column[y]);
  }
}

}  // namespace opfit::kernels

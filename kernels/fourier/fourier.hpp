#pragma once

#include <complex>
#include <cstddef>
#include <vector>

namespace opfit::kernels {

// The two-dimensional Fourier transform of real values, computed in double precision.
class RealFourier {
 public:
  // Both are powers of two.
  RealFourier(size_t height, size_t width);

  // The columns of a spectrum that are kept. The others follow by symmetry.
  size_t bins() const { return width_ / 2 + 1; }
  size_t scratch_bytes() const { return height_ * (bins() + 1) * sizeof(Complex); }

  // `image` is cropped, or padded with zeros, to height x width. `spectrum` is height x bins().
  void run(const float* image, size_t rows, size_t columns, std::complex<float>* spectrum, void* scratch) const;

 private:
  using Complex = std::complex<double>;

  void transform(Complex* values, size_t length) const;
  void transform_row(const float* row, size_t columns, Complex* out) const;

  size_t height_;
  size_t width_;
  std::vector<Complex> roots_;  // twiddle factors for the longer axis, from 0 to -pi
};

}  // namespace opfit::kernels

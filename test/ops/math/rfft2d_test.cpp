#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>

#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("RFFT2D is the sum that defines it, over the cropped or padded input") {
  std::vector<float> image(3 * 5);
  for (size_t i = 0; i < image.size(); ++i) image[i] = static_cast<float>(i * i % 7) - 2;
  const auto transform = [&](int height, int width) {
    return SingleOp(Op::RFFT2D)
        .input(floats({3, 5}, image))
        .constant(int32s({2}, {height, width}))
        .output(DType::COMPLEX64)
        .run();
  };
  for (const int height : {1, 2, 8})
    for (const int width : {1, 2, 4, 16}) {
      CAPTURE(height, width);
      const int bins = width / 2 + 1;
      const Array result = transform(height, width);
      REQUIRE(result.type.shape == Shape{height, bins});
      std::vector<std::complex<float>> spectrum(height * bins);
      std::memcpy(spectrum.data(), result.data.data(), result.data.size());
      for (int k = 0; k < height * bins; ++k) {
        const int row = k / bins;
        std::complex<double> sum;
        for (int y = 0; y < std::min(height, 3); ++y)
          for (int x = 0; x < std::min(width, 5); ++x) {
            const double turns = 1.0 * y * row / height + 1.0 * x * (k % bins) / width;
            sum += double{image[y * 5 + x]} * std::polar(1.0, -2 * std::numbers::pi * turns);
          }
        CHECK(std::abs(sum - std::complex<double>(spectrum[k])) < 1e-5);
      }
    }
  CHECK_FAILS_WITH(transform(2, 6), "fft_length is [2,6], expected powers of two");
  CHECK_FAILS_WITH(transform(0, 4), "expected powers of two");
}

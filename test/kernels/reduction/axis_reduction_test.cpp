#include "kernels/reduction/axis_reduction.hpp"

#include <cmath>

#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

template <class T, class Total>
void check_along_axis(Element element) {
  ThreadPool three(3);
  for (int seed = 0; seed < 80; ++seed) {
    Random random(seed);
    const auto size = [&]() -> size_t { return random.between(1, random.pick({3, 40, 300})); };
    const bool is_last = random.coin(), largest = random.coin();
    const AxisShape shape{is_last ? size() : 2, size(), is_last ? 1 : size()};
    const size_t lines = shape.outer * shape.inner;
    const Fenced input(lines * shape.length * sizeof(T), true);
    const T* values = input.data<T>();
    const auto at = [&](size_t line, size_t k) {
      return values[(line / shape.inner * shape.length + k) * shape.inner + line % shape.inner];
    };
    fill_randomly(random, input, element);
    CAPTURE(seed);

    std::vector<Total> sums(lines), totals(lines, 1);
    for (size_t line = 0; line < lines; ++line)
      for (size_t k = 0; k < shape.length; ++k) sums[line] += at(line, k);
    sum_along(shape, values, totals.data(), three);
    REQUIRE(totals == sums);

    if (element == Element::float32) input.data<float>()[0] = input.data<float>()[lines * shape.length / 2] = NAN;
    std::vector<int64_t> want(lines);
    for (size_t line = 0; line < lines; ++line)
      for (size_t k = 1; k < shape.length; ++k)
        if (largest ? at(line, k) > at(line, want[line]) : at(line, k) < at(line, want[line])) want[line] = k;
    for (const auto& variant : movement_variants()) {
      std::vector<int64_t> got(lines, -1);
      arg_extreme_along({shape, largest, true}, variant.vector, values, got.data(), three);
      CAPTURE(variant.name);
      REQUIRE(got == want);
    }
  }
}

TEST_CASE("sum, arg-max and arg-min along an axis match plain loops", "[threads]") {
  check_along_axis<float, float>(Element::float32);
  check_along_axis<int8_t, int64_t>(Element::int8);
  check_along_axis<uint8_t, int64_t>(Element::uint8);
}

}  // namespace
}  // namespace opfit::kernels

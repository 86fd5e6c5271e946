#include <algorithm>
#include <cmath>

#include "kernels/axis_reduction.hpp"
#include "kernels/resize.hpp"
#include "kernels/strided_copy.hpp"
#include "kernels/support.hpp"

namespace opfit::kernels {
namespace {

TEST_CASE("transposing, copying runs and filling match the scalar copy", "[threads]") {
  ThreadPool three(3);
  for (int seed = 0; seed < 600; ++seed) {
    Dice dice(seed);
    const auto side = [&]() -> int64_t { return dice.between(1, dice.pick({4, 20, 70, 300})); };
    const int64_t planes = dice.pick({1, 1, 2}), rows = side(), columns = side();
    const int64_t gap = dice.pick({0, 0, 3}), pitch = columns + dice.pick({0, 0, 5});
    const auto unit = dice.pick<size_t>({1, 1, 2, 4, 4, 8});
    const std::vector<StridedView> sources{{0, {columns * (rows + gap), 1, rows + gap}},
                                           {0, {rows * (columns + gap), columns + gap, 1}},
                                           {0, {rows, 1, 0}}};
    const StridedView& from = sources[seed % 3];
    const StridedView to{0, {rows * pitch, pitch, 1}};
    const std::vector<int64_t> box{planes, rows, columns};
    const auto bytes_under = [&](const StridedView& view) {
      return ((planes - 1) * view.strides[0] + (rows - 1) * view.strides[1] + (columns - 1) * view.strides[2] + 1) *
             unit;
    };
    const bool at_end = dice.one_in(2);
    const Fenced input(bytes_under(from), at_end), want(bytes_under(to), at_end);
    std::generate_n(input.data(), input.size(), [&] { return dice.bits(); });
    StridedCopy(unit, box, from, to)(input.data<std::byte>(), want.data<std::byte>());
    for (const Variant& variant : variants()) {
      const Fenced got(want.size(), at_end);
      StridedCopy(unit, box, from, to, variant.vector)(input.data<std::byte>(), got.data<std::byte>(), three);
      CAPTURE(seed, variant.name);
      REQUIRE(got.same_as(want));
    }
  }
}

TEST_CASE("resizing matches the scalar kernel bit for bit", "[threads]") {
  ThreadPool one(1), three(3);
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const int placement = dice.between(0, 2);
    const ResizeSpec spec{dice.one_in(4) ? Interpolation::nearest : Interpolation::bilinear,
                          dice.pick({Element::float32, Element::int8, Element::uint8, Element::int16}),
                          dice.pick<size_t>({1, 2}),
                          {dice.between(1, 6), dice.between(1, 12)},
                          {dice.between(1, 12), dice.between(1, 50)},
                          1 + dice.bits() % dice.pick({4U, 24U, 100U}),
                          placement == 1,
                          placement == 2};
    const size_t pixel = spec.channels * size_of(spec.element);
    const bool at_end = !dice.one_in(4);
    const Fenced input(spec.batch * spec.y.input * spec.x.input * pixel, at_end);
    const Fenced want(spec.batch * spec.y.output * spec.x.output * pixel, at_end);
    dice.fill(input, spec.element == Element::int16 ? Element::int8 : spec.element);
    Resize(spec, nullptr, one).run(input.data(), want.data(), one);
    for (const Variant& variant : variants()) {
      const Fenced got(want.size(), at_end);
      Resize(spec, variant.vector, three).run(input.data(), got.data(), three);
      CAPTURE(seed, variant.name);
      REQUIRE(got.same_as(want));
    }
  }
}

template <class T, class Total>
void check_along_axis(Element element) {
  ThreadPool three(3);
  for (int seed = 0; seed < 80; ++seed) {
    Dice dice(seed);
    const auto size = [&]() -> size_t { return dice.between(1, dice.pick({3, 40, 300})); };
    const bool is_last = dice.one_in(2), largest = dice.one_in(2);
    const AroundAxis shape{is_last ? size() : 2, size(), is_last ? 1 : size()};
    const size_t lines = shape.outer * shape.inner;
    const Fenced input(lines * shape.length * sizeof(T), true);
    const T* values = input.data<T>();
    const auto at = [&](size_t line, size_t k) {
      return values[(line / shape.inner * shape.length + k) * shape.inner + line % shape.inner];
    };
    dice.fill(input, element);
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
    for (const Variant& variant : variants()) {
      std::vector<int64_t> got(lines, -1);
      search_along({shape, largest, true}, variant.vector, values, got.data(), three);
      CAPTURE(variant.name);
      REQUIRE(got == want);
    }
  }
}

TEST_CASE("sums and searches along an axis match plain loops", "[threads]") {
  check_along_axis<float, float>(Element::float32);
  check_along_axis<int8_t, int64_t>(Element::int8);
  check_along_axis<uint8_t, int64_t>(Element::uint8);
}

}  // namespace
}  // namespace opfit::kernels

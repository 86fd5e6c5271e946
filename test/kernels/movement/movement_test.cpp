#include <algorithm>

#include "kernels/movement/resize.hpp"
#include "kernels/movement/strided_copy.hpp"
#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

TEST_CASE("transposing, copying runs and filling match the scalar copy", "[threads]") {
  ThreadPool three(3);
  for (int seed = 0; seed < 600; ++seed) {
    Random random(seed);
    const auto side = [&]() -> int64_t { return random.between(1, random.pick({4, 20, 70, 300})); };
    const int64_t planes = random.pick({1, 1, 2}), rows = side(), columns = side();
    const int64_t gap = random.pick({0, 0, 3}), pitch = columns + random.pick({0, 0, 5});
    const auto unit = random.pick<size_t>({1, 1, 2, 4, 4, 8});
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
    const bool at_end = random.coin();
    const Fenced input(bytes_under(from), at_end), want(bytes_under(to), at_end);
    std::generate_n(input.data(), input.size(), [&] { return random.bits(); });
    StridedCopy(unit, box, from, to)(input.data<std::byte>(), want.data<std::byte>());
    for (const auto& variant : movement_variants()) {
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
    Random random(seed);
    const int placement = random.between(0, 2);
    const ResizeSpec spec{random.one_in(4) ? Interpolation::nearest : Interpolation::bilinear,
                          random.pick({Element::float32, Element::int8, Element::uint8, Element::int16}),
                          random.pick<size_t>({1, 2}),
                          {random.between(1, 6), random.between(1, 12)},
                          {random.between(1, 12), random.between(1, 50)},
                          1 + random.bits() % random.pick({4U, 24U, 100U}),
                          placement == 1,
                          placement == 2};
    const size_t pixel = spec.channels * size_of(spec.element);
    const bool at_end = !random.one_in(4);
    const Fenced input(spec.batch * spec.y.input * spec.x.input * pixel, at_end);
    const Fenced want(spec.batch * spec.y.output * spec.x.output * pixel, at_end);
    fill_randomly(random, input, spec.element == Element::int16 ? Element::int8 : spec.element);
    Resize(spec, nullptr, one).run(input.data(), want.data(), one);
    for (const auto& variant : movement_variants()) {
      const Fenced got(want.size(), at_end);
      Resize(spec, variant.vector, three).run(input.data(), got.data(), three);
      CAPTURE(seed, variant.name);
      REQUIRE(got.same_as(want));
    }
  }
}

}  // namespace
}  // namespace opfit::kernels

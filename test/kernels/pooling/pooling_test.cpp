#include "kernels/pooling/pooling.hpp"

#include <cfloat>
#include <cmath>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

template <class T>
void check_pooled_pairs(Pooling kind, Element element, Clamp clamp, const std::vector<T>& input,
                        const std::vector<T>& want) {
  const WindowAxis x{.input = static_cast<int64_t>(input.size()), .size = 2, .stride = 2, .after = 1};
  ThreadPool pool(1);
  for (const auto& variant : pooling_variants()) {
    std::vector<T> got(want.size());
    pool_windows({kind, element, {.x = x}, 1, clamp}, variant.vector, input.data(), got.data(), pool);
    CAPTURE(variant.name);
    CHECK(got == want);
  }
}

TEST_CASE("pooling worked on paper") {
  check_pooled_pairs<int8_t>(Pooling::average, Element::int8, {-128, 127}, {1, 2, -1, -2, 9}, {2, -2, 9});
  check_pooled_pairs<uint8_t>(Pooling::max, Element::uint8, {5, 250}, {1, 2, 200, 7, 255}, {5, 200, 250});
  check_pooled_pairs<float>(Pooling::average, Element::float32, {-9, 9}, {1, 2, -30, 1, 5}, {1.5F, -9, 5});
  check_pooled_pairs<float>(Pooling::max, Element::float32, {-FLT_MAX, FLT_MAX},
                            {NAN, -3, 2, NAN, 0, INFINITY, -INFINITY}, {-3, 2, FLT_MAX, -FLT_MAX});
}

TEST_CASE("pooling matches the scalar kernel", "[threads]") {
  ThreadPool one(1), three(3);
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const auto axis = [&] {
      const int size = random.between(1, 5), before = random.between(0, size - 1);
      return WindowAxis{random.between(1, 12), size, random.between(1, 3), 1, before, size - 1 - before};
    };
    const Element element = random.pick({Element::float32, Element::int8, Element::uint8});
    const PoolingSpec spec{random.pick({Pooling::max, Pooling::average}),
                           element,
                           {random.pick<size_t>({1, 2}), axis(), axis()},
                           1 + random.bits() % random.pick({20U, 140U}),
                           random_clamp(random, element)};
    const size_t pixel = spec.channels * size_of(element);
    const bool at_end = !random.one_in(4);
    const Fenced input(spec.window.batch * spec.window.y.input * spec.window.x.input * pixel, at_end);
    const Fenced want(spec.window.output_pixels() * pixel, at_end);
    fill_randomly(random, input, element);
    if (element == Element::float32) input.data<float>()[0] = NAN;
    pool_windows(spec, nullptr, input.data(), want.data(), one);
    for (const auto& variant : pooling_variants()) {
      const Fenced got(want.size(), at_end);
      pool_windows(spec, variant.vector, input.data(), got.data(), three);
      CAPTURE(seed, variant.name);
      REQUIRE(got.same_as(want));
    }
  }
}

}  // namespace
}  // namespace opfit::kernels

#include "kernels/convolution/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {

TEST_CASE("Winograd's kernel is near the scalar one, whatever the threads", "[threads]") {
  ThreadPool one(1), three(3);
  for (int seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const bool is_wide = seed == 0;  // Its one block is shared out by channels.
    const auto axis = [&] {
      return WindowAxis{.input = random.between(4, is_wide ? 8 : 22),
                        .size = 3,
                        .before = random.between(-1, 2),
                        .after = random.between(0, 2)};
    };
    const ConvolutionSpec spec{.window = {is_wide ? 1 : random.pick<size_t>({1, 2}), axis(), axis()},
                               .input_channels = is_wide ? 64 : 16 + random.bits() % 5,
                               .output_channels = is_wide ? 140 : 16 + random.bits() % 5,
                               .order = random.pick({WeightOrder::outputs_first, WeightOrder::outputs_last}),
                               .clamp = {random.pick({-1e30F, 0.0F}), 1e30F}};
    const Window& w = spec.window;
    const size_t count = w.output_pixels() * spec.output_channels;
    const Fenced input(w.batch * w.y.input * w.x.input * spec.input_channels * 4, random.coin());
    const Fenced weights(spec.output_channels * spec.depth() * 4, true), bias(spec.output_channels * 4, true);
    for (const Fenced* buffer : {&input, &weights, &bias}) fill_randomly(random, *buffer, Element::float32);
    std::vector<float> want(count);  // It is exact for these values.
    const auto scalar = make_convolution(spec, nullptr);
    scalar->set_weights(weights.data(), bias.data());
    scalar->run(input.data(), want.data(), one);
    const float tolerance = 1e-5F * std::ranges::max(want);

    for (const auto& [name, vector] : convolution_variants()) {
      if (!vector) continue;
      const auto winograd = make_winograd(spec, *vector);
      winograd->set_weights(weights.data(), bias.data());
      const Fenced alone(count * 4, true), shared(count * 4, false);
      winograd->run(input.data(), alone.data(), one);
      winograd->run(input.data(), shared.data(), three);
      CAPTURE(seed, name);
      CHECK(alone.same_as(shared));
      CHECK(std::equal(want.begin(), want.end(), alone.data<float>(),
                       [&](float a, float b) { return std::fabs(a - b) <= tolerance; }));
    }
  }
}

}  // namespace opfit::kernels

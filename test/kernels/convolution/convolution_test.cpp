#include "kernels/convolution/convolution.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/convolution/transposed_convolution.hpp"
#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

WindowAxis random_axis(Random& random, int longest) {
  WindowAxis axis{.input = random.between(1, longest), .size = random.pick({1, 2, 3, 3, 4})};
  axis.stride = random.pick({1, 1, 1, 2, 2, 5});
  axis.dilation = random.pick({1, 1, 1, 2, 7});
  if (random.one_in(3) && axis.span() <= axis.input) return axis;
  axis.before = random.between(0, static_cast<int>(axis.span()));
  axis.after = axis.span() - axis.before + random.between(0, 1);
  return axis;
}

ConvolutionSpec random_numbers(Random& random, ConvolutionSpec spec) {
  spec.element = random.pick({Element::float32, Element::int8, Element::uint8});
  spec.order = random.pick({WeightOrder::outputs_first, WeightOrder::outputs_last});
  spec.clamp = random_clamp(random, spec.element);
  Requantization& q = spec.requantization;
  q.input_zero_point = random_value(random, spec.element);
  q.output_zero_point = random_value(random, spec.element);
  q.weight_zero_point = spec.element == Element::uint8 || random.one_in(4) ? random_value(random, spec.element) : 0;
  q.rounding = random.pick({Rounding::away_from_zero, Rounding::upward, Rounding::single});
  q.in_floating_point = random.one_in(5);
  spec.raw_sums = spec.element != Element::float32 && random.one_in(4);
  q.scales.resize(random.one_in(3) ? 1 : spec.output_channels);
  for (double& scale : q.scales) scale = random.between(100, 999) * 1e-5 / std::sqrt(spec.depth());
  return spec;
}

void check_against_scalar(Random& random, const ConvolutionSpec& spec) {
  static ThreadPool one(1), three(3);
  const Window& w = spec.window;
  const size_t size = size_of(spec.element),
               output_bytes = w.output_pixels() * spec.output_channels * spec.result_size();
  const bool at_end = !random.one_in(4);
  const Fenced input(w.batch * w.y.input * w.x.input * spec.input_channels * size, at_end);
  const Fenced weights(spec.output_channels * spec.depth() * size, at_end), bias(spec.output_channels * 4, at_end);
  const Fenced stale(weights.size(), at_end), want(output_bytes, at_end);
  fill_randomly(random, input, spec.element);
  fill_randomly(random, weights, spec.element);
  fill_randomly(random, bias, Element::float32);
  for (size_t i = 0; spec.element != Element::float32 && i < spec.output_channels; ++i) {
    bias.data<int32_t>()[i] = random.between(-9000, 9000);
  }
  const void* chosen_bias = random.one_in(4) ? nullptr : bias.data();

  for (const auto& variant : convolution_variants()) {
    const auto convolution = make_convolution(spec, variant.vector);
    convolution->set_weights(stale.data(), bias.data());
    convolution->set_weights(weights.data(), chosen_bias);
    if (!variant.vector) convolution->run(input.data(), want.data(), one);
    ThreadPool& pool = !variant.vector || random.coin() ? three : one;
    const Fenced got(output_bytes, at_end);
    convolution->run(input.data(), got.data(), pool);
    CAPTURE(variant.name, pool.size());
    REQUIRE(got.same_as(want));
  }
}

// What each instruction set makes of the given sums, which it gets as the bias.
void check_requantization(const std::vector<int32_t>& sums, const Requantization& q, const std::vector<int8_t>& want) {
  ThreadPool pool(1);
  const std::vector<int8_t> zeros(sums.size());
  for (const size_t groups : {size_t{1}, sums.size()}) {
    const ConvolutionSpec spec{.element = Element::int8,
                               .input_channels = groups,
                               .output_channels = sums.size(),
                               .groups = groups,
                               .clamp = {-128, 127},
                               .requantization = q};
    for (const auto& variant : convolution_variants()) {
      const auto convolution = make_convolution(spec, variant.vector);
      convolution->set_weights(zeros.data(), sums.data());
      std::vector<int8_t> got(sums.size());
      convolution->run(zeros.data(), got.data(), pool);
      CAPTURE(variant.name, groups);
      REQUIRE(std::vector<int>(got.begin(), got.end()) == std::vector<int>(want.begin(), want.end()));
    }
  }
}

TEST_CASE("a convolution worked on paper") {
  // 1 2 3
  // 4 5 6   with a row of padding above and a column to the right, under [1 10; 100 1000] and [1 1; 1 1].
  const ConvolutionSpec spec{
      .window = {.y = {.input = 2, .size = 2, .before = 1}, .x = {.input = 3, .size = 2, .stride = 2, .after = 1}},
      .output_channels = 2,
      .clamp = {0, 5000}};
  const float input[] = {1, 2, 3, 4, 5, 6}, weights[] = {1, 10, 100, 1000, 1, 1, 1, 1}, bias[] = {0.5F, -4};
  ThreadPool pool(1);
  for (const auto& variant : convolution_variants()) {
    const auto convolution = make_convolution(spec, variant.vector);
    convolution->set_weights(weights, bias);
    std::vector<float> got(8);
    convolution->run(input, got.data(), pool);
    CHECK(got == std::vector<float>{2100.5F, 0, 300.5F, 0, 5000, 8, 603.5F, 5});
  }
}

TEST_CASE("the rounding modes differ where they should") {
  // Quarters of these are 1.25, 1.5, -1.25, -1.5, -1.75. Rounding twice first takes 5/2 to 3, -5/2 to -2, -7/2 to -3.
  const std::vector<int32_t> sums{5, 6, -5, -6, -7};
  check_requantization(sums, {.scales = {0.25}, .rounding = Rounding::away_from_zero}, {2, 2, -1, -2, -2});
  check_requantization(sums, {.scales = {0.25}, .rounding = Rounding::upward}, {2, 2, -1, -1, -1});
  check_requantization(sums, {.scales = {0.25}, .rounding = Rounding::single}, {1, 2, -1, -1, -2});
  check_requantization(sums, {.scales = {0.25}, .in_floating_point = true}, {1, 2, -1, -2, -2});
}

TEST_CASE("requantisation is exact for any sum and any multiplier") {
  for (int seed = 0; seed < 96; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Requantization q{.output_zero_point = random_value(random, Element::int8),
                     .rounding = static_cast<Rounding>(seed % 3),
                     .in_floating_point = seed % 8 == 7};
    std::vector<int32_t> sums;
    std::vector<int8_t> want;
    for (int i = 0; i < 200; ++i) {
      const double mantissa = random.coin() ? random.pick({0.5, 0.75}) : 0.5 + random.bits() / 0x1p33;
      const double scale = std::ldexp(mantissa, random.between(-34, seed % 2 == 0 ? -1 : random.pick({3, 33})));
      const double near_tie = std::clamp((random.between(-140, 140) + 0.5) / scale + random.between(-2, 2), -2e9, 2e9);
      const auto sum = random.one_in(5)
                           ? random.pick({INT32_MIN, INT32_MAX, 0, -1, static_cast<int32_t>(random.bits())})
                           : static_cast<int32_t>(near_tie);
      const double scaled =
          q.in_floating_point ? std::round(sum * scale) : rescale(sum, Multiplier::of(scale), q.rounding);
      q.scales.push_back(scale);
      sums.push_back(sum);
      want.push_back(static_cast<int8_t>(std::clamp(scaled + q.output_zero_point, -128.0, 127.0)));
    }
    check_requantization(sums, q, want);
  }
}

TEST_CASE("convolutions match the scalar kernel") {
  for (int seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const size_t groups = random.pick({1, 1, 1, 2, 3});
    check_against_scalar(
        random, random_numbers(
                    random, {.window = {random.pick<size_t>({1, 1, 2}), random_axis(random, 6), random_axis(random, 9)},
                             .input_channels = groups * random.between(1, 9),
                             .output_channels = groups * random.between(1, groups == 1 ? 90 : 20),
                             .groups = groups}));
  }
}

TEST_CASE("matrix products match the scalar kernel") {
  for (size_t rows = 0; rows < 56; ++rows) {
    CAPTURE(rows);
    Random random(rows);
    check_against_scalar(random, random_numbers(random, {.window = {.batch = rows},
                                                         .input_channels = 1 + random.bits() % 70,
                                                         .output_channels = 1 + random.bits() % 140}));
  }
}

TEST_CASE("convolutions of few output channels match the scalar kernel") {
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Window window = random.coin() ? Window{.x = {.input = random.between(2, 110)}}
                                        : Window{1, random_axis(random, 5), random_axis(random, 9)};
    check_against_scalar(random, random_numbers(random, {.window = window,
                                                         .input_channels = 3 + random.bits() % 30,
                                                         .output_channels = 1 + random.bits() % 25}));
  }
}

TEST_CASE("8-bit layers that are deep enough for AMX match the scalar kernel") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const size_t groups = random.pick({1, 1, 2});
    const Window window = random.coin() ? Window{.batch = 8 + random.bits() % 140}
                                        : Window{2, random_axis(random, 5), random_axis(random, 7)};
    const size_t inputs = (random.pick({64, 65, 127, 128, 150}) - 1) / window.taps() + 1;
    const ConvolutionSpec shape{.window = window,
                                .input_channels = groups * inputs,
                                .output_channels = groups * random.between(16, 120 / static_cast<int>(groups)),
                                .groups = groups};
    ConvolutionSpec spec = shape;
    while (spec.element == Element::float32) spec = random_numbers(random, shape);
    check_against_scalar(random, spec);
  }
}

TEST_CASE("depthwise convolutions match the scalar kernel") {
  for (int seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Window window{random.pick<size_t>({1, 1, 2}), random_axis(random, 6), random_axis(random, 14)};
    if (random.coin()) {
      const int size = random.pick({3, 3, 5}), stride = random.between(1, 2);
      for (WindowAxis* axis : {&window.y, &window.x}) *axis = {axis->input, size, stride, 1, size / 2, size / 2};
    }
    const size_t channels = random.between(1, random.pick({20, 110}));
    check_against_scalar(random,
                         random_numbers(random, {.window = window,
                                                 .input_channels = channels,
                                                 .output_channels = channels * random.pick({1, 1, 1, 1, 1, 2, 3, 9}),
                                                 .groups = channels}));
  }
}

TEST_CASE("float depthwise convolutions that read in place match the scalar kernel") {
  for (int seed = 0; seed < 80; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int size = random.pick({3, 5});
    const auto axis = [&](int longest) {
      WindowAxis made{.input = random.between(1, longest), .size = size, .stride = random.between(1, 2)};
      if (made.stride == 1) made.dilation = random.pick({1, 1, 2, 3, INT32_MAX / 4});
      made.before = made.span() / 2 - random.between(0, 2);
      made.after = made.span() / 2 + random.between(-1, 1);
      return made;
    };
    const size_t channels = random.between(4, 36);
    check_against_scalar(random, {.window = {random.pick<size_t>({1, 2}), axis(9), axis(30)},
                                  .input_channels = channels,
                                  .output_channels = channels,
                                  .groups = channels,
                                  .order = random.pick({WeightOrder::outputs_first, WeightOrder::outputs_last}),
                                  .clamp = random_clamp(random, Element::float32)});
  }
}

TEST_CASE("8-bit depthwise convolutions that walk down the image match the scalar kernel") {
  for (int seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const size_t channels = random.pick({2, 5, 8, 16, 24, 32, 33, 64, 67, 96});
    const int size = random.pick({3, 3, 3, 5});
    const auto axis = [&](int shortest, int longest) {
      return WindowAxis{random.between(shortest, longest),
                        size,
                        random.pick({1, 1, 2, 2, 3}),
                        random.pick({1, 1, 1, 2}),
                        random.between(-1, 3),
                        random.between(3, 5)};
    };
    const int narrowest = 64 / static_cast<int>(channels) + 1;
    const ConvolutionSpec shape{
        .window = {random.pick<size_t>({1, 1, 2}), axis(1, random.one_in(8) ? 70 : 6), axis(narrowest, narrowest + 5)},
        .input_channels = channels,
        .output_channels = channels,
        .groups = channels};
    ConvolutionSpec spec = shape;
    while (spec.element == Element::float32) spec = random_numbers(random, shape);
    if (random.one_in(4)) spec.requantization.scales = {0x1p-9};  // One sum in 512 is a tie.
    check_against_scalar(random, spec);
  }
}

TEST_CASE("3 x 3 convolutions of many channels match the scalar kernel") {
  for (int seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const auto axis = [&] {
      return WindowAxis{
          .input = random.between(8, 12), .size = 3, .before = random.between(-1, 2), .after = random.between(0, 1)};
    };
    check_against_scalar(random, random_numbers(random, {.window = {random.pick<size_t>({1, 1, 2}), axis(), axis()},
                                                         .input_channels = 16 + random.bits() % 24,
                                                         .output_channels = 16 + random.bits() % 8}));
  }
}

TEST_CASE("the largest sums of a 3 x 3 convolution are exact, with Winograd's kernel and past its limit") {
  constexpr size_t side = 7, pixels = 25, outputs = 16;
  ThreadPool pool(1);
  for (const size_t inputs : {917, 918}) {
    const WindowAxis axis{.input = side, .size = 3};
    const ConvolutionSpec spec{.element = Element::uint8,
                               .window = {1, axis, axis},
                               .input_channels = inputs,
                               .output_channels = outputs,
                               .requantization = {.weight_zero_point = 255},
                               .raw_sums = true};
    const std::vector<uint8_t> input(side * side * inputs, 255), weights(outputs * spec.depth(), 0);
    for (const Isa isa : runnable_isas()) {
      const auto convolution = make_convolution(spec, convolution_kernels(isa));
      convolution->set_weights(weights.data(), nullptr);
      std::vector<int32_t> sums(pixels * outputs);
      convolution->run(input.data(), sums.data(), pool);
      CAPTURE(name_of(isa), inputs);
      CHECK(sums == std::vector<int32_t>(sums.size(), -255 * 255 * static_cast<int32_t>(spec.depth())));
    }
  }
}

TEST_CASE("convolutions of many blocks match the scalar kernel", "[threads]") {
  const WindowAxis wide{.input = 413, .size = 3, .before = 1, .after = 1}, tall{.input = 9, .size = 3};
  const std::vector<ConvolutionSpec> specs{
      {.window = {1, tall, wide}, .input_channels = 3, .output_channels = 5},
      {.window = {1, tall, {.input = 901, .size = 2, .stride = 2}}, .input_channels = 4, .output_channels = 3},
      {.window = {1, tall, wide}, .input_channels = 10, .output_channels = 10, .groups = 10},
      {.window = {.batch = 3300}, .input_channels = 5, .output_channels = 9},
      {.window = {.batch = 2}, .input_channels = 400, .output_channels = 300},
      {.window = {.batch = 11}, .input_channels = 1030, .output_channels = 130},
      {.window = {1, {.input = 18, .size = 17}, {.input = 19, .size = 17}},
       .input_channels = 3,
       .output_channels = 3,
       .groups = 3}};
  for (size_t seed = 0; seed < 3 * specs.size(); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    check_against_scalar(random, random_numbers(random, specs[seed % specs.size()]));
  }
}

TEST_CASE("a transposed convolution is an ordinary one, mirrored, over its input spread out") {
  ThreadPool pool(1);
  for (int seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    TransposedAxis x{.input = random.between(2, 6), .stride = random.between(1, 3)};
    const int64_t unit = random.one_in(3) ? 1 : x.stride;  // Multiples of the stride let its phases run together.
    x.size = unit * random.between(1, 3);
    x.before = x.size > unit && random.coin() ? unit : 0;
    x.output = x.input * x.stride;
    const WindowAxis spread{.input = x.output, .size = x.size, .before = x.size - 1 - x.before, .after = x.before};
    ConvolutionSpec spec = random_numbers(
        random, {.window = {.x = spread}, .input_channels = 3, .output_channels = 1 + random.bits() % 11});
    spec.raw_sums = false;
    spec.order = WeightOrder::outputs_first;

    const size_t size = size_of(spec.element), pixel = spec.input_channels * size;
    const Fenced input(x.input * pixel, true), weights(spec.output_channels * x.size * pixel, true);
    const Fenced bias(spec.output_channels * 4, true), want(x.output * spec.output_channels * size, true);
    fill_randomly(random, input, spec.element);
    fill_randomly(random, weights, spec.element);
    fill_randomly(random, bias, Element::float32);
    for (size_t i = 0; size == 1 && i < spec.output_channels; ++i)
      bias.data<int32_t>()[i] = random.between(-9000, 9000);
    std::vector<uint8_t> gapped(x.output * pixel, size == 1 ? spec.requantization.input_zero_point : 0);
    std::vector<uint8_t> mirrored(weights.size());
    for (int64_t i = 0; i < x.input; ++i) std::memcpy(&gapped[i * x.stride * pixel], input.data() + i * pixel, pixel);
    for (size_t i = 0; i < spec.output_channels * x.size; ++i) {
      std::memcpy(&mirrored[(i + x.size - 1 - 2 * (i % x.size)) * pixel], weights.data() + i * pixel, pixel);
    }
    const auto ordinary = make_convolution(spec, nullptr);
    ordinary->set_weights(mirrored.data(), bias.data());
    ordinary->run(gapped.data(), want.data(), pool);

    for (const auto& variant : convolution_variants()) {
      const auto transposed = make_transposed_convolution(spec, {.x = x}, variant.vector);
      transposed->set_weights(weights.data(), bias.data());
      const Fenced got(want.size(), true);
      transposed->run(input.data(), got.data(), pool);
      CAPTURE(variant.name);
      REQUIRE(got.same_as(want));
    }
  }
}

TEST_CASE("huge strides and dilations cost no memory") {
  const WindowAxis dilated{.input = 5, .size = 3, .dilation = INT32_MAX, .before = INT32_MAX, .after = INT32_MAX};
  const WindowAxis strided{.input = 5, .size = 2, .stride = INT32_MAX};
  for (int seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const ConvolutionSpec spec = random_numbers(random, {.window = {1, dilated, seed % 2 == 0 ? dilated : strided},
                                                         .input_channels = 4,
                                                         .output_channels = 4,
                                                         .groups = random.pick<size_t>({1, 4})});
    CHECK(make_convolution(spec, convolution_kernels(best_isa()))->scratch_bytes() < 8192);
    check_against_scalar(random, spec);
  }
}

TEST_CASE("float convolutions keep NaN, clamp infinity and do not depend on the threads", "[threads]") {
  constexpr size_t rows = 101, depth = 64, units = 40;
  const ConvolutionSpec spec{
      .window = {.batch = rows}, .input_channels = depth, .output_channels = units, .clamp = {-FLT_MAX, FLT_MAX}};
  Random random(1);
  std::vector<float> input(rows * depth), weights(units * depth);
  for (float& x : input) x = static_cast<float>(random.between(-999, 999)) / 7;
  for (float& x : weights) x = static_cast<float>(random.between(1, 999)) / 13;
  input[0] = NAN;
  input[depth] = INFINITY;
  ThreadPool one(1), four(4);
  for (const auto& variant : convolution_variants()) {
    CAPTURE(variant.name);
    const auto convolution = make_convolution(spec, variant.vector);
    convolution->set_weights(weights.data(), nullptr);
    const Fenced alone(rows * units * 4, true), shared(rows * units * 4, true);
    convolution->run(input.data(), alone.data(), one);
    convolution->run(input.data(), shared.data(), four);
    CHECK(alone.same_as(shared));
    CHECK(std::isnan(alone.data<float>()[0]));
    CHECK(alone.data<float>()[units] == FLT_MAX);
  }
}

}  // namespace
}  // namespace opfit::kernels

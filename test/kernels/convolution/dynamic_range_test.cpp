#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/convolution/blockwise_convolution.hpp"
#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/mixed_precision.hpp"
#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

DynamicQuantization quantize_row(std::span<const float> row, bool asymmetric, const ConvolutionKernels* vector,
                                 int8_t* bytes) {
  DynamicQuantization q;
  quantize_dynamically(row, asymmetric, vector, bytes, {&q, 1});
  return q;
}

template <class T>
std::vector<T> random_values(Random& random, size_t count, double least, double most) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random.real(least, most));
  return values;
}

// LiteRT's steps for one result.
float blockwise_result(std::span<const float> row, const int8_t* weights, const float* scales, size_t block) {
  std::vector<int8_t> bytes(row.size());
  const DynamicQuantization q = quantize_row(row, true, nullptr, bytes.data());
  float sum = 0, unit_sum = 0;
  for (size_t first = 0; first < row.size(); first += block, weights += block, ++scales) {
    sum += static_cast<float>(std::inner_product(weights, weights + block, &bytes[first], 0)) * *scales;
    unit_sum += static_cast<float>(std::accumulate(weights, weights + block, 0)) * *scales;
  }
  return (sum - static_cast<float>(q.zero_point) * unit_sum) * q.scale;
}

TEST_CASE("dynamic quantisation gives the same bytes on every instruction set") {
  for (size_t count = 5; count < 300; count += 7) {
    Random random(count);
    std::vector<float> reals = random_values<float>(random, count, -127, 127);
    for (size_t i = 5; i < count; i += 3) reals[i] = std::floor(reals[i]) + 0.5F;
    std::ranges::copy(std::array{127.0F, 0.49999997F, -0.49999997F, random.pick({NAN, INFINITY, 0.0F, -128.0F})},
                      reals.begin());
    for (const bool asymmetric : {false, true}) {
      std::vector<int8_t> want(count), got(count);
      const DynamicQuantization plain = quantize_row(reals, asymmetric, nullptr, want.data());
      for (const auto& [name, vector] : convolution_variants()) {
        const DynamicQuantization q = quantize_row(reals, asymmetric, vector, got.data());
        CAPTURE(count, asymmetric, name);
        REQUIRE(got == want);
        REQUIRE(std::pair(q.scale, q.zero_point) == std::pair(plain.scale, plain.zero_point));
      }
    }
  }
}

TEST_CASE("dynamic-range products are the same on every instruction set", "[threads]") {
  ThreadPool pool(3);
  for (int seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const size_t rows = random.between(1, seed % 5 == 0 ? 130 : 9), depth = random.between(1, 150);
    const size_t channels = seed % 2 == 0 ? 16 * random.between(1, 11) : random.between(1, 90);
    const ConvolutionSpec spec{.element = Element::int8,
                               .window = {.batch = rows},
                               .input_channels = depth,
                               .output_channels = channels,
                               .raw_sums = true};
    const DynamicRange range{
        random_values<float>(random, channels, 0.001, 0.1), random.coin(), random.coin(), {-50, 1e30F}};
    const auto input = random_values<float>(random, rows * depth, -1, 3),
               bias = random_values<float>(random, channels, -1, 1);
    const auto weights = random_values<int8_t>(random, channels * depth, -128, 127);
    const Fenced want(rows * channels * 4, true), got(want.size(), true);
    for (const auto& [name, vector] : convolution_variants()) {
      const auto product = make_dynamic_range_convolution(
          {make_convolution(spec, vector), rows, depth, channels, channels, vector}, range);
      product->set_weights(weights.data(), bias.data());
      product->run(input.data(), vector ? got.data() : want.data(), pool);
      CAPTURE(seed, name);
      if (vector) REQUIRE(got.same_as(want));
    }
  }
}

TEST_CASE("blockwise products follow LiteRT's steps to the last bit", "[threads]") {
  ThreadPool pool(3);
  for (int seed = 0; seed < 20; ++seed) {
    Random random(seed);
    const size_t rows = seed == 0 ? 53 : random.between(1, 14), channels = random.between(1, 80);
    const size_t block = random.pick({32, 32, 96}), blocks = random.between(1, 5), depth = block * blocks;
    const auto input = random_values<float>(random, rows * depth, -1, 3),
               bias = random_values<float>(random, channels, -1, 1);
    const auto weights = random_values<int8_t>(random, channels * depth, -8.9, 7.9);
    std::vector<std::byte> nibbles(weights.size() / 2);
    for (size_t i = 0; i < weights.size(); ++i) nibbles[i / 2] |= std::byte((weights[i] & 0xF) << i % 2 * 4);
    std::vector<float> scales(channels * blocks);  // Values of float16, some of them subnormal.
    for (float& scale : scales)
      scale = std::ldexp(static_cast<float>(random.between(-2047, 2047)), random.pick({-24, -16, -14}));
    std::vector<float> want;
    for (size_t row = 0; row < rows; ++row)
      for (size_t i = 0; i < channels; ++i)
        want.push_back(std::max(
            blockwise_result({&input[row * depth], depth}, &weights[i * depth], &scales[i * blocks], block) + bias[i],
            -2.0F));
    for (const auto& [name, vector] : convolution_variants()) {
      if (!vector) continue;
      BlockwiseLayer layer(std::make_shared<BlockwiseWeights>(*vector, channels, block, nibbles.data(), scales), rows,
                           bias.data(), {-2, 1e30F});
      const Fenced got(want.size() * 4, true);
      layer.run(input.data(), got.data<float>(), pool);
      CAPTURE(seed, name);
      REQUIRE(std::equal(want.begin(), want.end(), got.data<float>()));
    }
  }
}

}  // namespace
}  // namespace opfit::kernels

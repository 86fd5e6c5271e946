#include <cfloat>
#include <cmath>

#include "kernels/convolution/convolution.hpp"
#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

struct FloatLayer {
  ConvolutionSpec spec;
  std::vector<float> input;
  std::vector<float> weights;
  std::vector<float> bias;

  // Inputs and channels differ in scale by factors of a million, as after folding a normalisation.
  FloatLayer(Random& random, const Window& window, size_t inputs, size_t outputs)
      : spec{.window = window, .input_channels = inputs, .output_channels = outputs, .clamp = {-FLT_MAX, FLT_MAX}},
        input(window.batch * window.y.input * window.x.input * inputs),
        weights(outputs * spec.depth()),
        bias(outputs) {
    const auto scales = [&](size_t count) {
      std::vector<double> values(count);
      for (double& value : values) value = std::pow(10, random.real(-3, 3));
      return values;
    };
    const std::vector<double> of_input = scales(inputs), of_channel = scales(outputs);
    for (size_t i = 0; i < input.size(); ++i) input[i] = static_cast<float>(random.real(0, 1) * of_input[i % inputs]);
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i] = static_cast<float>(random.real(-1, 1) * of_channel[i / spec.depth()] / of_input[i % inputs]);
    for (size_t i = 0; i < outputs; ++i) bias[i] = static_cast<float>(random.real(-1, 1) * of_channel[i]);
  }

  std::vector<float> results(const ConvolutionKernels* vector, bool in_pairs, int threads = 1) const {
    ConvolutionSpec chosen = spec;
    chosen.allows_inner_products = in_pairs;
    const auto kernel = make_convolution(chosen, vector);
    kernel->set_weights(weights.data(), bias.data());
    const size_t count = spec.window.output_pixels() * spec.output_channels;
    const Fenced fenced(input.size() * sizeof(float), true), output(count * sizeof(float), true);
    std::ranges::copy(input, fenced.data<float>());
    ThreadPool pool(threads);
    kernel->run(fenced.data(), output.data(), pool);
    return {output.data<float>(), output.data<float>() + count};
  }
};

template <class Check>
void for_each_balancing_variant(const Check& check) {
  for (const auto& variant : convolution_variants()) {
    CAPTURE(variant.name);
    if (variant.vector != nullptr && variant.vector->balance_weights != nullptr) check(variant.vector);
  }
}

TEST_CASE("the inner product is as accurate as plain sums, whatever the scales, and on any threads", "[threads]") {
  for (int seed = 0; seed < 9; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const WindowAxis strided{.input = 10, .size = 2, .stride = 2, .dilation = 1 + seed % 2, .before = 1};
    const bool is_image = seed % 3 == 0;
    const FloatLayer layer(random, is_image ? Window{1, strided, strided} : Window{.batch = 24 + random.bits() % 20},
                           is_image ? 35 : 130 + seed, 100 + random.bits() % 30);
    FloatLayer magnitudes = layer;
    for (std::vector<float>* values : {&magnitudes.weights, &magnitudes.bias})
      for (float& value : *values) value = std::fabs(value);
    const std::vector<float> want = layer.results(nullptr, false), sums = magnitudes.results(nullptr, false);
    for_each_balancing_variant([&](const ConvolutionKernels* vector) {
      const std::vector<float> got = layer.results(vector, true);
      float worst = 0;
      for (size_t i = 0; i < got.size(); ++i) worst = std::max(std::fabs(got[i] - want[i]) / sums[i], worst);
      CHECK(worst < 8 * FLT_EPSILON);
      CHECK(got != layer.results(vector, false));
      CHECK(got == layer.results(vector, true, 3));
    });
  }
}

TEST_CASE("windows that cannot be balanced, and channels without weights, give the plain results") {
  constexpr size_t inputs = 128, outputs = 112;
  Random random(1);
  FloatLayer layer(random, {.batch = 24}, inputs, outputs);
  std::fill_n(&layer.input[0], inputs, 0);
  layer.input[inputs] = INFINITY;
  layer.input[2 * inputs] = 1e30F;
  layer.input[3 * inputs] = NAN;
  std::fill_n(&layer.weights[0], inputs, 0);
  for_each_balancing_variant([&](const ConvolutionKernels* vector) {
    const std::vector<float> got = layer.results(vector, true), want = layer.results(vector, false);
    CHECK(std::equal(&got[0], &got[outputs], want.begin()));
    CHECK(std::equal(&got[outputs + 1], &got[3 * outputs], &want[outputs + 1]));
    CHECK(std::all_of(&got[3 * outputs], &got[4 * outputs], [](float x) { return std::isnan(x); }));
    CHECK(got[4 * outputs] == layer.bias[0]);
  });
}

TEST_CASE("weights that are sparse, of one sign or not finite keep their plain sums") {
  Random random(2);
  for (int kind = 0; kind < 3; ++kind) {
    FloatLayer layer(random, {.batch = 24}, 128, 112);
    for (float& weight : layer.weights)
      weight = kind == 0 && random.coin() ? 0 : kind == 1 ? std::fabs(weight) : weight;
    if (kind == 2) layer.weights.back() = INFINITY;
    CAPTURE(kind);
    for_each_balancing_variant(
        [&](const ConvolutionKernels* vector) { CHECK(layer.results(vector, true) == layer.results(vector, false)); });
  }
}

TEST_CASE("a product whose shared weights another has balanced gives the same results as before") {
  Random random(3);
  const FloatLayer many(random, {.batch = 24}, 130, 112);
  for_each_balancing_variant([&](const ConvolutionKernels* vector) {
    std::shared_ptr<Panels> panels;
    FloatLayer few = many, balancing = many;
    few.spec.window.batch = 3;
    few.spec.shared_panels = balancing.spec.shared_panels = &panels;
    const std::vector<float> before = few.results(vector, true);
    CHECK(balancing.results(vector, true) == many.results(vector, true));
    CHECK(few.results(vector, true) == before);
  });
}

}  // namespace
}  // namespace opfit::kernels

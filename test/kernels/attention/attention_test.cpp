#include "kernels/attention/attention.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/elementwise/softmax.hpp"
#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

// With a mask for each query, which all heads share.
std::vector<float> plain_attention(const AttentionSpec& spec, const Attention::Operands& operands) {
  const ConvolutionSpec by_keys{
      .input_channels = spec.depth, .output_channels = spec.keys, .order = spec.key_layout.order};
  const ConvolutionSpec by_values{
      .input_channels = spec.keys, .output_channels = spec.value_depth, .order = spec.value_layout.order};
  std::vector<float> output(spec.heads * spec.queries * spec.value_depth), scores(spec.keys);
  for (size_t row = 0; row < spec.heads * spec.queries; ++row) {
    const float* keys = operands.keys + row / spec.queries * spec.keys * spec.depth;
    const float* values = operands.values + row / spec.queries * spec.keys * spec.value_depth;
    std::copy_n(operands.adjustments[0] + row % spec.queries * spec.keys, spec.keys, scores.begin());
    for (size_t key = 0; key < spec.keys; ++key) {
      for (size_t i = 0; i < spec.depth; ++i)
        scores[key] += operands.queries[row * spec.depth + i] * keys[by_keys.weight_index(key, i)];
      scores[key] = std::max(scores[key], -FLT_MAX);
    }
    softmax(scores.data(), spec.keys, spec.beta, scores.data());
    for (size_t i = 0; i < spec.value_depth; ++i)
      for (size_t key = 0; key < spec.keys; ++key)
        output[row * spec.value_depth + i] += scores[key] * values[by_values.weight_index(i, key)];
  }
  return output;
}

TEST_CASE("attention matches its three steps, with masks of -inf", "[threads]") {
  ThreadPool one(1), three(3);
  for (int seed = 0; seed < 24; ++seed) {
    Random random(seed);
    const auto size = [&](int64_t most) { return static_cast<size_t>(random.between(1, most)); };
    const auto order = [&] { return random.pick({WeightOrder::outputs_first, WeightOrder::outputs_last}); };
    AttentionSpec spec{size(3),
                       size(60),
                       random.coin() ? 16 * size(3) : size(50),
                       size(20),
                       size(20),
                       {},
                       {.order = order()},
                       {.order = order()},
                       {{{Binary::add, Element::float32, {-FLT_MAX, FLT_MAX}}, {}, 1}},
                       random.pick({1.0F, 0.25F})};
    const auto lay_densely = [&](Matrices& matrices, size_t height, size_t width) {
      matrices.pitch = matrices.order == WeightOrder::outputs_last ? width : height;
      for (size_t head = 0; head < spec.heads; ++head) matrices.starts.push_back(head * height * width);
    };
    lay_densely(spec.query_layout, spec.queries, spec.depth);
    lay_densely(spec.key_layout, spec.depth, spec.keys);
    lay_densely(spec.value_layout, spec.keys, spec.value_depth);
    const size_t rows = spec.heads * spec.queries;
    for (size_t row = 0; row < rows; ++row) spec.adjustments[0].row_starts.push_back(row % spec.queries * spec.keys);
    const Fenced queries(rows * spec.depth * 4, true), keys(spec.heads * spec.keys * spec.depth * 4, true);
    const Fenced values(spec.heads * spec.keys * spec.value_depth * 4, true), mask(spec.queries * spec.keys * 4, true);
    for (const Fenced* buffer : {&queries, &keys, &values, &mask}) fill_randomly(random, *buffer, Element::float32);
    for (size_t i = 0; i < spec.queries * spec.keys; ++i)
      if (i < spec.keys || random.one_in(3)) mask.data<float>()[i] = -INFINITY;
    const float* const masks[] = {mask.data<float>()};
    Attention::Operands operands{queries.data<float>(), keys.data<float>(), values.data<float>(), masks};
    const std::vector<float> want = plain_attention(spec, operands);

    const auto matrix = convolution_variants();
    const auto elementwise = elementwise_variants();
    for (size_t i = 1; i < elementwise.size(); ++i) {
      const Attention attention(spec, *matrix[i].vector, *elementwise[i].vector);
      const Fenced alone(want.size() * 4, true), shared(want.size() * 4, false);
      operands.output = alone.data<float>();
      attention.run(operands, one);
      operands.output = shared.data<float>();
      attention.run(operands, three);
      CAPTURE(seed, matrix[i].name);
      CHECK(alone.same_as(shared));
      CHECK(std::equal(want.begin(), want.end(), alone.data<float>(),
                       [](float a, float b) { return std::fabs(a - b) < 3e-6F; }));
    }
  }
}

}  // namespace
}  // namespace opfit::kernels

#include "kernels/elementwise/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/elementwise/softmax.hpp"
#include "kernels/support.hpp"
#include "kernels/variants.hpp"

namespace opfit::kernels {
namespace {

auto vector_elementwise_variants() {
  auto all = elementwise_variants();
  all.erase(all.begin());
  return all;
}

bool is_within(float got, double exact, double relative) {
  const auto want = static_cast<float>(exact);
  if (std::isnan(want)) return std::isnan(got);
  if (std::isinf(want)) return got == want;
  return std::fabs(got - want) <= relative * (std::fabs(want) + 1e-31);
}

float plain_float_pair(const BinaryFunction& f, float a, float b) {
  const auto held = [&](float x) { return std::clamp(x, f.clamp.min, f.clamp.max); };
  const std::array by_kind{held(a + b),       held(a - b),        held(a * b),   held(a / b),
                           (a - b) * (a - b), a >= 0 ? a : a * b, a > b ? a : b, a < b ? a : b};
  return by_kind[static_cast<size_t>(f.kind)];
}

uint8_t plain_byte_pair(const BinaryFunction& f, uint8_t bits_a, uint8_t bits_b) {
  const int a = f.element == Element::int8 ? static_cast<int8_t>(bits_a) : bits_a;
  const int b = f.element == Element::int8 ? static_cast<int8_t>(bits_b) : bits_b;
  const QuantizedMultiply product{f.first.zero_point, f.second.zero_point, f.output};
  if (f.kind == Binary::maximum) return std::max(a, b);
  if (f.kind == Binary::minimum) return std::min(a, b);
  if (f.kind == Binary::multiply) return product(a, b);
  if (f.kind == Binary::prelu) return QuantizedPrelu{product, f.positive}(a, b);
  if (f.kind == Binary::squared_difference) return QuantizedSquaredDifference{f.first, f.second, f.output}(a, b);
  return QuantizedAdd{f.first, f.second, f.kind == Binary::add ? 1 : -1, f.output}(a, b);
}

BinaryFunction random_binary(Random& random, Binary kind, Element element) {
  const auto scale = [&] {
    return std::exp2(random.one_in(4) ? random.between(-3, 3) : random.between(-999, 999) / 500.0);
  };
  const double a = scale(), b = scale(), common = 2 * std::max(a, b);
  const double out = scale() * (random.one_in(8) ? std::exp2(random.between(-30, 20)) : 1);
  const bool is_sum = kind == Binary::add || kind == Binary::subtract;
  const int headroom = is_sum ? 20 : 7;
  const Clamp clamp = random_clamp(random, element);
  if (element == Element::float32) return {kind, element, clamp};
  const auto output = [&, zero = random_value(random, element)](double factor) {
    return ScaledOutput{Multiplier::of(factor), zero, static_cast<int>(clamp.min), static_cast<int>(clamp.max)};
  };
  return {kind,
          element,
          clamp,
          {random_value(random, element), headroom, Multiplier::of(a / common)},
          {random_value(random, element), headroom, Multiplier::of(b / common)},
          output(common / std::ldexp(out, headroom)),
          output(a / out)};
}

}  // namespace

TEST_CASE("vector binary kernels match the plain ones under every broadcast") {
  Random random(1);
  for (int trial = 0; trial < 600; ++trial) {
    const auto kind = static_cast<Binary>(trial % 8);
    const Element element =
        kind == Binary::divide ? Element::float32 : random.pick({Element::float32, Element::int8, Element::uint8});
    const BinaryFunction f = random_binary(random, kind, element);
    const size_t length = random.one_in(4) ? 2499 : random.between(1, random.pick({5, 150})),
                 rows = random.between(1, 2500 / length);
    const size_t size = size_of(element);
    const auto layout = [&] {
      const size_t step = random.one_in(3) ? 0 : 1;
      return RowsOperand{nullptr, step, random.coin() ? 0 : step == 0 ? 1 : length};
    };
    RowsOperand a = layout(), b = layout();
    const auto index = [&](const RowsOperand& x, size_t i) { return i / length * x.pitch + i % length * x.step; };
    const size_t count = rows * length;
    const Fenced x((index(a, count - 1) + 1) * size, random.coin()), y((index(b, count - 1) + 1) * size, true);
    fill_randomly(random, x, element);
    fill_randomly(random, y, element);
    if (element == Element::float32)
      random.pick({x.data<float>(), y.data<float>()})[0] = random.pick({NAN, INFINITY, 1.F});
    a.data = x.data();
    b.data = y.data();
    for (const auto& [name, vector] : vector_elementwise_variants()) {
      const Fenced got(count * size, true);
      combine_rows(*vector, f, {a, b, got.data(), rows, length});
      size_t wrong = 0;
      for (size_t i = 0; i < count; ++i) {
        const size_t j = index(a, i), k = index(b, i);
        wrong += element == Element::float32
                     ? !is_within(got.data<float>()[i], plain_float_pair(f, x.data<float>()[j], y.data<float>()[k]), 0)
                     : got.data()[i] != plain_byte_pair(f, x.data()[j], y.data()[k]);
      }
      CAPTURE(trial, name);
      REQUIRE(wrong == 0);
    }
  }
}

TEST_CASE("vector quantised sums are exact for every pair of bytes") {
  Random random(2);
  std::array<uint8_t, 256> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = i;
  std::vector<uint8_t> want(65536), got(65536);
  for (int trial = 0; trial < 100; ++trial) {
    const BinaryFunction f = random_binary(random, random.pick({Binary::add, Binary::subtract}),
                                           random.pick({Element::int8, Element::uint8}));
    for (size_t i = 0; i < want.size(); ++i) want[i] = plain_byte_pair(f, i / 256, i % 256);
    for (const auto& [name, vector] : vector_elementwise_variants()) {
      combine_rows(*vector, f, {{bytes.data(), 0, 1}, {bytes.data(), 1, 0}, got.data(), 256, 256});
      CAPTURE(trial, name);
      REQUIRE((got == want));
    }
  }
}

TEST_CASE("vector float functions are within a few roundings") {
  using Exact = double (*)(double);
  const std::vector<std::pair<Unary, Exact>> functions{
      {Unary::clamp, [](double x) { return std::clamp(x, -1.0, 6.0); }},
      {Unary::leaky_relu, [](double x) { return x > 0 ? x : x / 4; }},
      {Unary::hard_swish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
      {Unary::logistic, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {Unary::tanh, [](double x) { return std::tanh(x); }},
      {Unary::exp, [](double x) { return std::exp(x); }},
      {Unary::elu, [](double x) { return x < 0 ? std::expm1(x) : x; }},
      {Unary::square, [](double x) { return x * x; }},
      {Unary::abs, [](double x) { return std::fabs(x); }},
      {Unary::negate, [](double x) { return -x; }}};
  std::vector<float> values{NAN, INFINITY, -INFINITY, 0, 88.7F, 88.8F, -87.3F};
  for (int i = -3000; i < 1000; ++i) values.push_back(std::exp2(static_cast<float>(i) / 101) * (i % 2 == 0 ? 1 : -1));
  const Fenced in(values.size() * sizeof(float), true), out(in.size(), true);
  std::ranges::copy(values, in.data<float>());
  for (const auto& [name, vector] : vector_elementwise_variants())
    for (const auto& [kind, exact] : functions) {
      vector->unary({kind, {-1, 6}, 0.25F}, in.data<float>(), values.size(), out.data<float>());
      size_t i = 0;
      while (i < values.size() && is_within(out.data<float>()[i], exact(values[i]), 4e-7)) ++i;
      CAPTURE(name, kind);
      CHECK(i == values.size());
    }
}

TEST_CASE("vector GELU and swish are within a few roundings of their argument") {
  using Exact = double (*)(double);
  const std::vector<std::pair<Unary, Exact>> functions{
      {Unary::gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {Unary::approximate_gelu,
       [](double x) { return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2; }},
      {Unary::swish, [](double x) { return x / (1 + std::exp(-x)); }}};
  std::vector<float> values{NAN, 1e30F, -1e30F, 1e-30F, 100, -100};
  for (int i = -1000; i <= 1000; ++i) values.push_back(static_cast<float>(i) / 97);
  std::vector<float> got(values.size());
  for (const auto& [name, vector] : vector_elementwise_variants())
    for (const auto& [kind, exact] : functions) {
      vector->unary({kind, {-INFINITY, INFINITY}}, values.data(), values.size(), got.data());
      size_t i = 1;
      while (i < values.size() && std::fabs(got[i] - exact(values[i])) <= 3e-7 * std::fabs(values[i])) ++i;
      CAPTURE(name, kind);
      CHECK(i == values.size());
      CHECK(std::isnan(got[0]));
    }
}

TEST_CASE("vector sums of rows take every element once") {
  Random random(5);
  for (size_t depth = 1; depth < 150; ++depth) {
    const Fenced in(2 * depth * sizeof(float), true);
    fill_randomly(random, in, Element::float32);
    const float* const second = in.data<float>() + depth;
    for (const auto& [name, vector] : vector_elementwise_variants()) {
      std::array<float, 2> sums{};
      vector->sum_rows(in.data<float>(), 2, depth, sums.data());
      CAPTURE(name, depth);
      REQUIRE(sums[1] == std::accumulate(second, second + depth, 0.0F));
    }
  }
}

TEST_CASE("vector quantisation rounds halves away from zero, and dequantisation is exact") {
  Random random(3);
  for (size_t count = 1; count < 140; ++count) {
    const Element element = random.pick({Element::int8, Element::uint8});
    const ByteQuantization coding{element, random.pick({0.25F, 0.013F}), random_value(random, element)};
    const float low = element == Element::int8 ? -128 : 0, zero = coding.zero_point;
    const Fenced in(count * sizeof(float), true), bytes(count, true), back(in.size(), true);
    fill_randomly(random, in, Element::float32);
    in.data<float>()[0] = random.pick({NAN, INFINITY, -1e30F, std::nextafter(0.125F, 0.0F)});
    for (const auto& [name, vector] : vector_elementwise_variants()) {
      vector->quantize(coding, in.data<float>(), count, bytes.data());
      vector->dequantize(coding, bytes.data(), count, back.data<float>());
      size_t wrong = 0;
      for (size_t i = 0; i < count; ++i) {
        const float want = std::fmin(std::fmax(std::round(in.data<float>()[i] / coding.scale) + zero, low), low + 255);
        wrong += bytes.data()[i] != static_cast<uint8_t>(static_cast<int>(want));
        wrong += back.data<float>()[i] != (want - zero) * coding.scale;
      }
      CAPTURE(name, count);
      REQUIRE(wrong == 0);
    }
  }
}

TEST_CASE("vector softmax matches the plain one") {
  Random random(4);
  for (size_t depth = 1; depth < 70; ++depth) {
    const size_t rows = random.between(1, 100), count = rows * depth;
    const float beta = random.pick({1.0F, 7.5F, -1.0F});
    const Fenced in(count * sizeof(float), true), got(in.size(), true);
    fill_randomly(random, in, Element::float32);
    in.data<float>()[0] = random.pick({NAN, -INFINITY, 0.0F});
    std::vector<float> want(count);
    for (size_t at = 0; at < count; at += depth) softmax(in.data<float>() + at, depth, beta, &want[at]);
    for (const auto& [name, vector] : vector_elementwise_variants()) {
      vector->softmax(in.data<float>(), rows, depth, beta, got.data<float>());
      CAPTURE(name, depth);
      REQUIRE(std::equal(want.begin(), want.end(), got.data<float>(),
                         [](float exact, float found) { return is_within(found, exact, 2e-6); }));
    }
  }
}

TEST_CASE("a byte table gives its entries, whether or not it only adds") {
  for (const int factor : {1, 7}) {
    std::array<uint8_t, 256> in{}, entries{}, out{};
    for (int i = 0; i < 256; ++i) {
      in[i] = i;
      entries[i] = i * factor + 128;
    }
    ByteLookupTable(entries).look_up(in.data(), in.size(), out.data());
    CHECK(out == entries);
  }
}

}  // namespace opfit::kernels

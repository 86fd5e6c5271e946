#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Reals float_results(Op op, const std::vector<float>& values, const Settings& settings = {}) {
  return SingleOp(op, settings).input(floats({std::ssize(values)}, values)).run().reals();
}

Array quantized_result(Op op, const Array& input, float scale, int64_t zero_point, const Settings& settings = {}) {
  return SingleOp(op, settings)
      .input(input)
      .output(input.type.dtype, Quantization::per_tensor(scale, zero_point))
      .run();
}

// In steps of the output, over every input from `first` up.
double worst_error(Op op, DType dtype, float input_scale, float output_scale, double (*exact)(double), int64_t first) {
  const int64_t top = dtype == DType::INT8 ? INT8_MAX : INT16_MAX;
  Integers stored(top + 1 - first);
  std::iota(stored.begin(), stored.end(), first);
  Reals want;
  for (const int64_t x : stored)
    want.push_back(std::clamp<double>(exact(static_cast<double>(x) * input_scale) / output_scale, -1.0 - top, top));
  const Array input = quantized(dtype, {std::ssize(stored)}, input_scale, 0, stored);
  return largest_difference(quantized_result(op, input, output_scale, 0).reals(), want);
}

}  // namespace

TEST_CASE("float functions at their turning points") {
  CHECK(float_results(Op::ROUND, {0.5, 1.5, 2.5, -2.5, -2.6}) == Reals{0, 2, 2, -2, -3});
  CHECK(float_results(Op::FLOOR, {-0.5, 2}) == Reals{-1, 2});
  CHECK(float_results(Op::CEIL, {-1.5, 0.25}) == Reals{-1, 1});
  CHECK(float_results(Op::SIGN, {-3, 0, 0.1}) == Reals{-1, 0, 1});
  CHECK(float_results(Op::RSQRT, {4, 0}) == Reals{0.5, INFINITY});
  CHECK(float_results(Op::RELU, {-1, INFINITY}) == Reals{0, INFINITY});
  CHECK(float_results(Op::RELU6, {-1, 3, 7}) == Reals{0, 3, 6});
  CHECK(float_results(Op::LEAKY_RELU, {-2, 2}, {{opt::alpha, 0.25}}) == Reals{-0.5, 2});
  CHECK(float_results(Op::HARD_SWISH, {-4, -1.5, 4}) == Reals{0, -0.375, 4});
  CHECK(float_results(Op::LOGISTIC, {-200, 0, 200}) == Reals{0, 0.5, 1});
  CHECK(largest_difference(float_results(Op::GELU, {1}), {0.8413447}) < 1e-6);
  CHECK(largest_difference(float_results(Op::GELU, {1}, {{opt::approximate, true}}), {0.8411920}) < 1e-6);
  CHECK(float_results(Op::FAKE_QUANT, {-5, 0.4, 0.6, 5}, {{opt::min, -0.75}, {opt::max, 2.25}, {opt::num_bits, 2}}) ==
        Reals{-1, 0, 1, 2});
  CHECK(SingleOp(Op::COMPLEX_ABS)
            .input(Array::of<std::complex<float>>({1}, {{3, -4}}))
            .output(DType::FLOAT32)
            .run()
            .reals() == Reals{5});
}

TEST_CASE("the lowest integer is its own negative") {
  for (const Op op : {Op::NEG, Op::ABS})
    CHECK(SingleOp(op).input(int32s({2}, {INT32_MIN, -7})).run().integers() == Integers{INT32_MIN, 7});
}

TEST_CASE("quantised functions follow the real ones") {
  using enum fb::TensorType;
  const auto tanh = [](double x) { return std::tanh(x); };
  const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
  const auto exp = [](double x) { return std::exp(x); };
  const auto hard_swish = [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; };
  CHECK(worst_error(Op::TANH, INT8, 0.03, 0x1p-7, tanh, INT8_MIN) < 0.51);
  CHECK(worst_error(Op::EXP, INT8, 1, 0.1, exp, INT8_MIN) < 0.51);
  CHECK(worst_error(Op::HARD_SWISH, INT8, 0.05, 0.04, hard_swish, INT8_MIN) < 0.6);
  CHECK(worst_error(
            Op::RSQRT, INT8, 0.1, 0.02, [](double x) { return 1 / std::sqrt(x); }, 0) < 0.51);
  CHECK(worst_error(Op::TANH, INT16, 0x1p-12, 0x1p-15, tanh, INT16_MIN) < 2);
  CHECK(worst_error(Op::LOGISTIC, INT16, 0x1p-11, 0x1p-15, logistic, INT16_MIN) < 2);
  CHECK(worst_error(Op::EXP, INT16, 0x1p-15, 0x1p-13, exp, INT16_MIN) < 2);
}

TEST_CASE("QUANTIZE rounds halves away from zero and saturates") {
  const Array input = floats({6}, {0.25, -0.25, std::nextafter(0.25F, 0.0F), 1e30, -INFINITY, 3});
  CHECK(SingleOp(Op::QUANTIZE).input(input).output(DType::INT8, Quantization::per_tensor(0.5, 10)).run().integers() ==
        Integers{11, 9, 10, 127, -128, 16});
  CHECK(SingleOp(Op::QUANTIZE)
            .input(quantized(DType::INT8, {3}, 0.5, -128, {-128, 0, 127}))
            .output(DType::UINT8, Quantization::per_tensor(0.5, 0))
            .run()
            .integers() == Integers{0, 128, 255});
}

TEST_CASE("DEQUANTIZE reads channels, nibbles and halves") {
  const auto dequantized = [](const Array& input) {
    return SingleOp(Op::DEQUANTIZE).constant(input).output(DType::FLOAT32).run().reals();
  };
  CHECK(dequantized(Array::of_integers({DType::INT8, {2, 2}, {{0.5, 2}, {0, 1}, 1}}, {1, 2, 3, 4})) ==
        Reals{0.5, 2, 1.5, 6});
  CHECK(dequantized({{DType::INT4, {3}, Quantization::per_tensor(2, 0)},
                     Bytes::of(std::vector<uint8_t>{0x87, 0x0F})}) == Reals{14, -16, -2});
  const Reals halves{-1.5, 0x1p-24, 65504, INFINITY};
  CHECK(dequantized(Array::of_reals({DType::FLOAT16, {4}}, halves)) == halves);
}

TEST_CASE("rows are normalised, however long") {
  CHECK(largest_difference(float_results(Op::L2_NORMALIZATION, {3, -4}), {0.6, -0.8}) < 1e-6);
  CHECK(float_results(Op::L2_NORMALIZATION, {0, 0}) == Reals{0, 0});
  CHECK(quantized_result(Op::L2_NORMALIZATION, quantized(DType::INT8, {2}, 1, 1, {4, -3}), 0x1p-7, 0).integers() ==
        Integers{77, -102});
  for (const Dim depth : {1, 2, 7, 100, 5000, 70000}) {
    CAPTURE(depth);
    const Integers equal(depth, 5);
    const auto size = static_cast<double>(depth);
    CHECK(quantized_result(Op::LOG_SOFTMAX, quantized(DType::INT8, {depth}, 0.1, 0, equal), 0x1p-4, 127).reals()[0] ==
          127 - std::round(16 * std::log(size)));
    CHECK(std::fabs(quantized_result(Op::SOFTMAX, quantized(DType::INT16, {depth}, 0.1, 0, equal), 0x1p-15, 0,
                                     {{opt::beta, 1.0}})
                        .reals()[0] -
                    32768 / size) <= 2);
  }
}

TEST_CASE("unary operators refuse what they cannot compute") {
  const Array bytes = quantized(DType::INT8, {2}, 1, 0, {4, -1});
  CHECK_FAILS_WITH(quantized_result(Op::SQRT, bytes, 1, 0), "negative element");
  CHECK_FAILS_WITH(quantized_result(Op::TANH, bytes, 0, 0), "the output has scale 0");
  CHECK_FAILS_WITH(quantized_result(Op::LOG_SOFTMAX, bytes, 1, 0), "expected scale 0.0625");
  CHECK_FAILS_WITH(quantized_result(Op::RELU, quantized(DType::INT16, {1}, 1, 3, {0}), 1, 0), "zero point 3");
  CHECK_FAILS_WITH(SingleOp(Op::RELU).input(bytes).output(DType::FLOAT32).run(), "the output");
  CHECK_FAILS_WITH(SingleOp(Op::QUANTIZE).input(floats({3}, {1, 2, 3})).output(DType::INT8, {{1, 2}, {0, 0}, 0}).run(),
                   "2 scales");
  CHECK_FAILS_WITH(float_results(Op::FAKE_QUANT, {0}, {{opt::max, 1.0}, {opt::num_bits, 40}}), "num_bits is 40");
}

// Functions of one operand, element by element, and softmax.
#include "kernels/cpu/vector/simd.hpp"
#include "kernels/elementwise/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

// Turns `Width` floats at a time into one vector of results.
template <size_t Width = lanes, class Out, class Function>
[[gnu::noinline]] void for_each_group(const float* in, size_t count, Out* out, const Function function) {
  for (; count >= Width; count -= Width, in += Width, out += Width) store(out, function(in));
  if (count == 0) return;
  float rest[Width]{};
  copy_short<sizeof rest>(rest, in, count * sizeof(float));
  const auto results = function(rest);
  copy_short<sizeof results>(out, &results, count * sizeof(Out));
}

// GCC has one instruction for a minimum or maximum only if it cannot see that an operand is constant.
OPFIT_INLINE F32 opaque_bound(float value) { return in_register(splat<F32>(value)); }

OPFIT_INLINE F32 magnitude_of(F32 x) { return as<F32>(as<I32>(x) & INT32_MAX); }
OPFIT_INLINE F32 power_of_two(I32 exponent) { return as<F32>((exponent + 127) << 23); }

// e^x as 2^exponent * (1 + excess).
struct SplitExponential {
  I32 exponent;
  F32 excess;
};

OPFIT_INLINE SplitExponential split_exponential(F32 x) {
  constexpr float log2_e = 1.44269504F, ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
  const F32 rounder = splat<F32>(0x1.8p23F);  // Adding this rounds to an integer.
  const F32 rounded = multiply_add(x, splat<F32>(log2_e), rounder), n = rounded - rounder;
  const F32 r = multiply_add(n, splat<F32>(-ln2_low), multiply_add(n, splat<F32>(-ln2_high), x));
  // A least-squares fit of (e^r - 1) / r for |r| <= ln(2) / 2, highest power first.
  constexpr float coefficients[] = {0.00138581381F, 0.00836669777F, 0.0416675978F, 0.166665418F, 0.499999967F, 1};
  F32 series = splat<F32>(coefficients[0]);
  OPFIT_UNROLL
  for (size_t i = 1; i < sizeof coefficients / sizeof(float); ++i)
    series = multiply_add(series, r, splat<F32>(coefficients[i]));
  return {as<I32>(rounded) - as<I32>(rounder), series * r};
}

// Results too small to be normal numbers, which are slow, become zero.
constexpr float lowest_exp_argument = -87.33F;

OPFIT_INLINE F32 exp_of(F32 x) {
  const F32 lowest = opaque_bound(lowest_exp_argument);
  const auto [exponent, excess] = split_exponential(clamp(x, lowest, opaque_bound(89.0F)));
  const I32 half = exponent >> 1;  // 2^128 overflows a float.
  return x < lowest ? F32{} : (excess + 1) * power_of_two(half) * power_of_two(exponent - half);
}

OPFIT_INLINE F32 expm1_of_negative(F32 x) {
  const auto [exponent, excess] = split_exponential(max(x, opaque_bound(-20.0F)));
  const F32 power = power_of_two(exponent);
  return multiply_add(excess, power, power - 1);
}

OPFIT_INLINE F32 logistic_of(F32 x) {
  // At the upper bound the power is infinite, and so the result zero.
  const auto [exponent, excess] = split_exponential(clamp(-x, opaque_bound(-20.0F), opaque_bound(89.0F)));
  return 1 / multiply_add(excess + 1, power_of_two(exponent), splat<F32>(1.0F));
}

OPFIT_INLINE F32 tanh_of(F32 x) {
  const F32 m = expm1_of_negative(-2 * magnitude_of(x));
  return as<F32>(as<I32>(magnitude_of(m / (m + 2))) | (as<I32>(x) & INT32_MIN));
}

// `start` must be the identity of `combine`.
template <class Combine>
OPFIT_INLINE float fold_row(const float* row, size_t depth, float start, Combine combine) {
  float result = start;
  size_t i = 0;
  if (depth >= lanes) {
    F32 partial = splat<F32>(start);
    for (; i + lanes <= depth; i += lanes) partial = combine(partial, load<F32>(row + i));
    using Four = Vector<float, 4>;
    Four fours[lanes / 4];
    store(fours, partial);
    for (size_t k = 1; k < lanes / 4; ++k) fours[0] = combine(fours[0], fours[k]);
    result = combine(combine(fours[0][0], fours[0][1]), combine(fours[0][2], fours[0][3]));
  }
  for (; i < depth; ++i) result = combine(result, row[i]);
  return result;
}

template <class Function>
OPFIT_INLINE void map_row(const float* in, size_t depth, float* out, Function function) {
  if (depth < lanes) {
    for (size_t i = 0; i < depth; ++i) out[i] = function(in[i]);
    return;
  }
  const size_t last = depth - lanes;
  const F32 end = function(load<F32>(in + last));
  for (size_t i = 0; i < last; i += lanes) store(out + i, function(load<F32>(in + i)));
  store(out + last, end);
}

}  // namespace

void unary(const UnaryFunction& function, const float* in, size_t count, float* out) {
  const auto run = [=](auto f) { for_each_group(in, count, out, [f](const float* x) { return f(load<F32>(x)); }); };
  switch (function.kind) {
    case Unary::clamp:
      return run([low = splat<F32>(function.clamp.min), high = splat<F32>(function.clamp.max)](F32 x) {
        return clamp(x, low, high);
      });
    case Unary::leaky_relu:
      return run([alpha = function.alpha](F32 x) { return x > 0 ? x : x * alpha; });
    case Unary::hard_swish:
      return run([](F32 x) { return x * min(opaque_bound(6.0F), max(opaque_bound(0), x + 3)) / 6; });
    case Unary::logistic:
      return run([](F32 x) { return logistic_of(x); });
    case Unary::tanh:
      return run([](F32 x) { return tanh_of(x); });
    case Unary::exp:
      return run([](F32 x) { return exp_of(x); });
    case Unary::elu:
      return run([](F32 x) { return x < 0 ? expm1_of_negative(x) : x; });
    case Unary::square:
      return run([](F32 x) { return x * x; });
    case Unary::abs:
      return run([](F32 x) { return magnitude_of(x); });
    case Unary::negate:
      return run([](F32 x) { return -x; });
  }
}

void quantize(const ByteQuantization& coding, const float* in, size_t count, uint8_t* out) {
  const int32_t offset = coding.element == Element::uint8 ? 128 : 0;
  const auto twice = [scale = coding.scale, zero = coding.zero_point - offset](const float* x) {
    const F32 held =
        min(max(opaque_bound(-0x1p20F), load<F32>(x) / scale), opaque_bound(0x1p20F));  // NaN gives the lowest.
    // After doubling and truncating, an odd value means a fraction of at least 0.5, which must round away from zero.
    const I32 doubled = __builtin_convertvector(held + held, I32);
    return doubled + (doubled < 0) + 2 * zero;
  };
  for_each_group<4 * lanes>(in, count, out, [twice, flip = splat<I8>(static_cast<int8_t>(offset))](const float* x) {
    return flip ^ halve_to_bytes(twice(x), twice(x + lanes), twice(x + 2 * lanes), twice(x + 3 * lanes),
                                 splat<I16>(int16_t{1}));
  });
}

// Compilers widen bytes better from a plain loop than from vector types.
void dequantize(const ByteQuantization& coding, const uint8_t* in, size_t count, float* out) {
  const uint8_t flip = coding.element == Element::int8 ? 128 : 0;
  const int32_t zero = coding.zero_point + flip;
  const float scale = coding.scale;
  for (size_t i = 0; i < count; ++i) out[i] = scale * static_cast<float>((in[i] ^ flip) - zero);
}

// The exponentials of several rows are taken in one run, so that short rows fill vectors too.
void softmax(const float* in, size_t rows, size_t depth, float beta, float* out) {
  constexpr size_t block_elements = 2048;
  const size_t block_rows = block_elements / depth + 1;
  for (size_t first = 0; first < rows; first += block_rows) {
    const size_t begin = first * depth, end = min(first + block_rows, rows) * depth;
    for (size_t at = begin; at < end; at += depth) {
      const float largest = fold_row(in + at, depth, -__FLT_MAX__, [](auto a, auto b) { return max(a, b); });
      map_row(in + at, depth, out + at, [=](auto x) { return (x - largest) * beta; });
    }
    unary({.kind = Unary::exp}, out + begin, end - begin, out + begin);
    for (size_t at = begin; at < end; at += depth) {
      const float sum = fold_row(out + at, depth, 0, [](auto a, auto b) { return a + b; });
      map_row(out + at, depth, out + at, [=](auto x) { return x / sum; });
    }
  }
}

}  // namespace opfit::kernels::OPFIT_ISA

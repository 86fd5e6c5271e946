// Functions of one operand, element by element.
#include "kernels/elementwise/vector/entries.hpp"
#include "kernels/elementwise/vector/functions.hpp"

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

}  // namespace

void unary(const UnaryFunction& function, const float* in, size_t count, float* out) {
  const auto run = [=](auto f) { for_each_group(in, count, out, [f](const float* x) { return f(load<F32>(x)); }); };
  const F32 low = splat<F32>(function.clamp.min), high = splat<F32>(function.clamp.max);
  switch (function.kind) {
    case Unary::clamp:
      return run([=](F32 x) { return clamp(x, low, high); });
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
    case Unary::gelu:
      return run([](F32 x) { return gelu_of(x); });
    case Unary::approximate_gelu:
      return run([](F32 x) { return approximate_gelu_of(x); });
    case Unary::square_root:
      return run([](F32 x) { return square_root(x); });
    case Unary::inverse_root:
      return run([](F32 x) { return 1 / square_root(x); });
    case Unary::swish:
      return run([=](F32 x) { return clamp(x * logistic_of(x), low, high); });
  }
}

void quantize(const ByteQuantization& coding, const float* in, size_t count, uint8_t* out) {
  const int32_t offset = coding.element == Element::uint8 ? 128 : 0;
  const auto rounded = [scale = coding.scale, zero = coding.zero_point - offset](const float* x) {
    const F32 held =
        min(max(opaque_bound(-0x1p20F), load<F32>(x) / scale), opaque_bound(0x1p20F));  // NaN gives the lowest.
    // After doubling and truncating, an odd value means a fraction of at least 0.5, which must round away from zero.
    const I32 doubled = __builtin_convertvector(held + held, I32);
    return ((doubled + (doubled < 0) + 1) >> 1) + zero;
  };
  for_each_group<4 * lanes>(in, count, out, [rounded, flip = splat<I8>(static_cast<int8_t>(offset))](const float* x) {
    return flip ^ saturate_to_bytes(rounded(x), rounded(x + lanes), rounded(x + 2 * lanes), rounded(x + 3 * lanes));
  });
}

// Compilers widen bytes better from a plain loop than from vector types.
void dequantize(const ByteQuantization& coding, const uint8_t* in, size_t count, float* out) {
  const uint8_t flip = coding.element == Element::int8 ? 128 : 0;
  const int32_t zero = coding.zero_point + flip;
  const float scale = coding.scale;
  for (size_t i = 0; i < count; ++i) out[i] = scale * static_cast<float>((in[i] ^ flip) - zero);
}

}  // namespace opfit::kernels::OPFIT_ISA

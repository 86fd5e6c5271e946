// Functions of two operands, element by element.
#include "kernels/cpu/vector/simd.hpp"
#include "kernels/elementwise/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

using Words = Vector<uint32_t>;

// V is a whole vector of T, whatever its own lanes are.
template <class T, class V, class Function>
[[gnu::noinline]] void for_each_pair(const BinaryJob job, const Function function) {
  constexpr size_t width = sizeof(V) / sizeof(T);
  // An operand that stays in place, or ends within one vector, is read from a copy.
  const auto start = [&job](const RowsOperand& operand, size_t row, Vector<T>& copy) {
    const T* from = static_cast<const T*>(operand.data) + row * operand.pitch;
    if (operand.step != 0 && job.length >= width) return from;
    copy = splat<Vector<T>>(*from);
    if (operand.step != 0) copy_short<sizeof copy>(&copy, from, job.length * sizeof(T));
    return reinterpret_cast<const T*>(&copy);
  };
  const size_t last = max(job.length, width) - width;
  T* out = static_cast<T*>(job.output);
  for (size_t row = 0; row < job.rows; ++row, out += job.length) {
    Vector<T> copy_a, copy_b;
    const T *a = start(job.a, row, copy_a), *b = start(job.b, row, copy_b);
    // The last vector may overlap the one before. It is read first, so that the output can replace an input.
    const V end = function(load<V>(a + last * job.a.step), load<V>(b + last * job.b.step));
    for (size_t i = 0; i < last; i += width, a += width * job.a.step, b += width * job.b.step)
      store(out + i, function(load<V>(a), load<V>(b)));
    if (job.length >= width)
      store(out + last, end);
    else
      copy_short<sizeof end>(out, &end, job.length * sizeof(T));
  }
}

void combine_floats(const BinaryFunction& f, const BinaryJob& job) {
  const auto run = [&job](auto function) { for_each_pair<float, F32>(job, function); };
  const F32 low = splat<F32>(f.clamp.min), high = splat<F32>(f.clamp.max);
  switch (f.kind) {
    case Binary::add:
      return run([=](F32 a, F32 b) { return clamp(a + b, low, high); });
    case Binary::subtract:
      return run([=](F32 a, F32 b) { return clamp(a - b, low, high); });
    case Binary::multiply:
      return run([=](F32 a, F32 b) { return clamp(a * b, low, high); });
    case Binary::divide:
      return run([=](F32 a, F32 b) { return clamp(a / b, low, high); });
    case Binary::squared_difference:
      return run([](F32 a, F32 b) { return (a - b) * (a - b); });
    case Binary::prelu:
      return run([](F32 x, F32 alpha) { return x >= 0 ? x : x * alpha; });
    case Binary::maximum:
      return run([](F32 a, F32 b) { return max(b, a); });
    case Binary::minimum:
      return run([](F32 a, F32 b) { return min(b, a); });
  }
}

// Bytes are processed as 0..255, so int8 values are offset by 128.
int32_t unsigned_offset(const BinaryFunction& f) { return f.element == Element::int8 ? 128 : 0; }

// Applies a function of 32-bit lanes to vectors of bytes. The four bytes of each lane are processed in turn, which
// needs no shuffles.
template <class Function>
OPFIT_INLINE Words on_each_byte(Words a, Words b, int32_t offset, const Function& function) {
  const uint32_t flip = static_cast<uint32_t>(offset) * 0x01010101;
  Words result{};
  OPFIT_UNROLL
  for (int bit = 0; bit < 32; bit += 8)
    result |= as<Words>(function(as<I32>((a ^ flip) >> bit & 255), as<I32>((b ^ flip) >> bit & 255))) << bit;
  return result ^ flip;
}

// `rescale` of fixed_point.hpp, for magnitudes under 2^30.
class LaneMultiplier {
 public:
  explicit LaneMultiplier(const Multiplier& m)
      : mantissa_(splat<I32>(m.mantissa)),
        left_(max(m.shift, 0)),
        right_(max(-m.shift, 0)),
        half_(splat<I32>(right_ > 0 ? 1 << (right_ - 1) : 0)),
        round_down_below_(splat<I32>(right_ > 0 ? 0 : INT32_MIN)) {}

  OPFIT_INLINE I32 operator()(I32 x) const {
    const I32 high = high_product(x << left_, mantissa_, product_rounding(true));
    return (high + half_ + (high < round_down_below_)) >> right_;
  }

 private:
  I32 mantissa_;
  int left_;
  int right_;
  I32 half_;
  I32 round_down_below_;
};

class LaneInput {
 public:
  LaneInput(const ScaledInput& input, int32_t offset)
      : zero_(splat<I32>(input.zero_point + offset)), headroom_(input.headroom), multiplier_(input.multiplier) {}

  OPFIT_INLINE I32 steps(I32 x) const { return x - zero_; }
  OPFIT_INLINE I32 operator()(I32 x) const { return multiplier_(steps(x) << headroom_); }

 private:
  I32 zero_;
  int headroom_;
  LaneMultiplier multiplier_;
};

class LaneOutput {
 public:
  LaneOutput(const ScaledOutput& output, int32_t offset)
      : zero_(splat<I32>(output.zero_point + offset)),
        min_(splat<I32>(output.min - output.zero_point)),
        max_(splat<I32>(output.max - output.zero_point)),
        multiplier_(output.multiplier) {}

  OPFIT_INLINE I32 stored(I32 steps) const { return clamp(steps, min_, max_) + zero_; }
  OPFIT_INLINE I32 operator()(I32 x) const { return stored(multiplier_(x)); }

 private:
  I32 zero_;
  I32 min_;
  I32 max_;
  LaneMultiplier multiplier_;
};

// A quantised sum equals a rounded linear function, except for small intermediate rounding errors. These change the
// result only near a rounding tie, so the linear function is used unless a lane is near one.
class ByteSum {
 public:
  explicit ByteSum(const BinaryFunction& f)
      : offset_(unsigned_offset(f)),
        sign_(f.kind == Binary::subtract ? -1 : 1),
        first_(f.first, offset_),
        second_(f.second, offset_),
        output_(f.output, offset_),
        flip_(splat<I8>(static_cast<int8_t>(offset_))),
        min_(splat<I8>(static_cast<int8_t>(f.output.min + offset_ - 128))),
        max_(splat<I8>(static_cast<int8_t>(f.output.max + offset_ - 128))) {
    const double unit = value_of(f.output.multiplier) * one;
    const double a = value_of(f.first.multiplier) * (1 << f.first.headroom) * unit;
    const double b = value_of(f.second.multiplier) * (1 << f.second.headroom) * unit;
    if (a + b > largest_slope * one || unit * 1024 > one) return;
    // The error bound: one unit in each of the three products, and one for truncating. The slopes, their products, the
    // constant and the two sums are also rounded, each by at most 2^-24 of what the terms can add up to.
    const double error = 3 * unit + 1 + 5 * (256 * (a + b) + 128 * one) * 0x1p-24;
    slopes_[0] = splat<F32>(static_cast<float>(a));
    slopes_[1] = splat<F32>(static_cast<float>(b * sign_ / 256));
    const double zero = a * (f.first.zero_point + offset_) + b * sign_ * (f.second.zero_point + offset_);
    constant_ = splat<F32>(static_cast<float>((f.output.zero_point + offset_ - 128 + 0.5) * one + error - zero));
    tie_margin_ = splat<I32>(static_cast<int32_t>(2 * error) + 2);
  }

  OPFIT_INLINE Words operator()(Words a, Words b) const {
    I32 pairs[4], estimates[4];
    interleave(as<I8>(a) ^ flip_, as<I8>(b) ^ flip_, I8{}, I8{}, pairs);
    OPFIT_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      const F32 x = __builtin_convertvector(pairs[i] & 0xFF, F32), y = __builtin_convertvector(pairs[i] & 0xFF00, F32);
      estimates[i] = truncate(multiply_add(y, slopes_[1], multiply_add(x, slopes_[0], constant_)));
    }
    if (any_negative((least_fractions(estimates) & (one - 1)) - tie_margin_)) [[unlikely]]
      return step_by_step(a, b);
    return as<Words>(clamp(whole_parts_of_interleaved(estimates), min_, max_) ^ (flip_ ^ int8_t{INT8_MIN}));
  }

 private:
  static constexpr int32_t one = 1 << 16;
  static constexpr int32_t largest_slope = 8;

  static double value_of(const Multiplier& m) { return __builtin_ldexp(m.mantissa, m.shift - 31); }

  [[gnu::noinline]] Words step_by_step(Words a, Words b) const {
    return on_each_byte(a, b, offset_, [this](I32 x, I32 y) { return output_(first_(x) + sign_ * second_(y)); });
  }

  int32_t offset_;
  int32_t sign_;
  LaneInput first_;
  LaneInput second_;
  LaneOutput output_;
  I8 flip_;
  I8 min_;  // The estimates are in the range of int8.
  I8 max_;
  F32 slopes_[2]{};
  F32 constant_{};
  I32 tie_margin_ = splat<I32>(one);
};

void combine_bytes(const BinaryFunction& f, const BinaryJob& job) {
  if (f.kind == Binary::add || f.kind == Binary::subtract) return for_each_pair<uint8_t, Words>(job, ByteSum(f));
  const int32_t offset = unsigned_offset(f);
  if (f.kind == Binary::maximum || f.kind == Binary::minimum) {
    // Flipping every bit reverses the order.
    using Bytes = Vector<uint8_t>;
    const auto flip = splat<Bytes>(static_cast<uint8_t>(f.kind == Binary::maximum ? offset : ~offset));
    return for_each_pair<uint8_t, Bytes>(job, [=](Bytes a, Bytes b) { return max(a ^ flip, b ^ flip) ^ flip; });
  }
  const auto run = [&job, offset](auto function) {
    for_each_pair<uint8_t, Words>(job, [=](Words a, Words b) { return on_each_byte(a, b, offset, function); });
  };
  const LaneInput first(f.first, offset), second(f.second, offset);
  const LaneOutput output(f.output, offset), positive(f.positive, offset);
  if (f.kind == Binary::multiply) return run([=](I32 a, I32 b) { return output(first.steps(a) * second.steps(b)); });
  if (f.kind == Binary::prelu)
    return run([=](I32 a, I32 alpha) {
      const I32 x = first.steps(a);
      return x < 0 ? output(x * second.steps(alpha)) : positive(x);
    });
  run([=](I32 a, I32 b) {
    const I32 difference = first(a) - second(b);
    return output(difference * difference);
  });
}

}  // namespace

void binary(const BinaryFunction& function, const BinaryJob& job) {
  if (function.element == Element::float32) return combine_floats(function, job);
  combine_bytes(function, job);
}

}  // namespace opfit::kernels::OPFIT_ISA

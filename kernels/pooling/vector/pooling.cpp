#include "kernels/cpu/vector/types.hpp"
#include "kernels/pooling/vector_kernels.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <class T, size_t Width>
struct Largest {
  using V = Vector<T, Width>;
  V value;

  // The clamp's lower bound would replace anything smaller in the end.
  explicit Largest(V low) : value(low) {
    if constexpr (sizeof(T) == sizeof(float)) value = splat<V>(-__FLT_MAX__);
  }
  void add(V x) { value = max(value, x); }
  V result(size_t) const { return value; }
};

template <class T, size_t Width>
struct Average {
  using V = Vector<T, Width>;
  using Shorts = Vector<int16_t, Width>;  // GCC converts well only by one size at a time.
  using Sums = Vector<int32_t, Width>;
  using Doubles = Vector<double, Width>;
  Sums sum{};

  explicit Average(V) {}
  void add(V x) { sum += __builtin_convertvector(__builtin_convertvector(x, Shorts), Sums); }

  // A quotient of 32-bit integers is exact in doubles, once truncated.
  V result(size_t count) const {
    const Sums half = splat<Sums>(static_cast<int32_t>(count / 2));
    const Doubles quotient =
        __builtin_convertvector(sum + (sum > 0 ? half : -half), Doubles) / static_cast<double>(count);
    return __builtin_convertvector(__builtin_convertvector(__builtin_convertvector(quotient, Sums), Shorts), V);
  }
};

template <size_t Width>
struct Average<float, Width> {
  using V = Vector<float, Width>;
  V sum{};

  explicit Average(V) {}
  void add(V x) { sum += x; }
  V result(size_t count) const { return sum / static_cast<float>(count); }
};

// Uses the widest vector that the channels fill; the last one overlaps the one before.
template <template <class, size_t> class Reduction, class T, size_t Width>
void pool_row(const PoolingJob& job) {
  if constexpr (Width > 1) {
    if (job.channels < Width) return pool_row<Reduction, T, (Width * sizeof(T) > 8 ? Width / 2 : 1)>(job);
  }
  using V = Vector<T, Width>;
  const auto [element, input, rows, x, channels, output, columns, bounds] = job;
  const V low = splat<V>(static_cast<T>(bounds.min)), high = splat<V>(static_cast<T>(bounds.max));
  for (size_t column = 0; column < columns; ++column) {
    const int64_t start = static_cast<int64_t>(column) * x.stride - x.before;
    const size_t first = max<int64_t>(start, 0), count = min(start + x.size, x.input) - first;
    for (size_t next = 0; next < channels; next += Width) {
      const size_t channel = min(next, channels - Width);
      Reduction<T, Width> reduction(low);
      for (size_t row = 0; row < rows; ++row) {
        const T* line = static_cast<const T*>(input) + (row * x.input + first) * channels + channel;
        for (size_t i = 0; i < count; ++i) reduction.add(load<V>(line + i * channels));
      }
      store(static_cast<T*>(output) + column * channels + channel, clamp(reduction.result(rows * count), low, high));
    }
  }
}

template <template <class, size_t> class Reduction, size_t ByteWidth>
void pool_any_row(const PoolingJob& job) {
  if (job.element == Element::float32) return pool_row<Reduction, float, lanes>(job);
  if (job.element == Element::int8) return pool_row<Reduction, int8_t, ByteWidth>(job);
  pool_row<Reduction, uint8_t, ByteWidth>(job);
}

}  // namespace

extern constinit const PoolingKernels pooling_table{.max_pool = pool_any_row<Largest, OPFIT_VECTOR_BYTES>,
                                                    .average_pool = pool_any_row<Average, lanes>};

}  // namespace opfit::kernels::OPFIT_ISA

#include "kernels/reduction/axis_reduction.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <type_traits>

namespace opfit::kernels {
namespace {

// Calls f(first element, first result, count) for groups of at most `most` neighbouring lines. Neighbours are one
// element apart, or, if the axis is the last, one line.
template <class F>
void for_line_groups(AxisShape shape, size_t most, ThreadPool& pool, const F& f) {
  const bool is_last = shape.inner == 1;
  const size_t slabs = is_last ? 1 : shape.outer, lines = is_last ? shape.outer : shape.inner;
  const size_t groups = divide_up(lines, most), line_pitch = is_last ? shape.length : 1;
  pool.run_ranges(slabs * groups, shape.length * std::min(most, lines) / 4, [&](size_t begin, size_t end, int) {
    for (size_t group = begin; group < end; ++group) {
      const size_t slab = group / groups, line = group % groups * most;
      f(slab * shape.length * lines + line * line_pitch, slab * lines + line, std::min(most, lines - line));
    }
  });
}

// Lines side by side keep their sums in registers, and hide the latency of each other's additions.
template <size_t Width, bool IsLast, class T, class Total>
void sum_lines(AxisShape shape, const T* input, size_t lines, Total* totals) {
  const size_t line_pitch = IsLast ? shape.length : 1, step = IsLast ? 1 : shape.inner;
  for (; lines >= Width; lines -= Width, input += Width * line_pitch, totals += Width) {
    std::array<std::conditional_t<std::is_integral_v<T>, int32_t, T>, Width> sums{};
    for (size_t k = 0; k < shape.length; ++k)
      for (size_t i = 0; i < Width; ++i) sums[i] += input[k * step + i * line_pitch];
    std::ranges::copy(sums, totals);
  }
  if constexpr (Width > 1) sum_lines<(Width > 8 ? Width / 2 : 1), IsLast>(shape, input, lines, totals);
}

constexpr size_t scanned_lines = 128;
constexpr size_t longest_transposed_line = 64;

template <class Better, class T>
size_t scan_line(const T* line, size_t length, size_t step) {
  size_t place = 0;
  T best = line[0];
  for (size_t k = 1; k < length; ++k) {
    if (!Better{}(line[k * step], best)) continue;
    best = line[k * step];
    place = k;
  }
  return place;
}

// Scans lines that lie side by side, in a form that compilers vectorise.
template <class Better, class Place, class T>
void scan_across(const T* input, size_t length, size_t step, size_t lines, uint32_t* found) {
  std::array<T, scanned_lines> best;
  std::array<Place, scanned_lines> places{};
  std::copy_n(input, lines, best.begin());
  for (size_t k = 1; k < length; ++k) {
    const auto here = static_cast<Place>(k);
    for (size_t i = 0; i < lines; ++i) {
      const T value = input[k * step + i], so_far = best[i];
      const auto wins = static_cast<Place>(-static_cast<int>(Better{}(value, so_far)));
      places[i] = std::max<Place>(places[i], here & wins);
      best[i] = Better{}(value, so_far) ? value : so_far;
    }
  }
  std::copy_n(places.begin(), lines, found);
}

template <class Better, class T>
void scan_lines(AxisShape shape, const MovementKernels* vector, const T* input, size_t lines, uint32_t* found) {
  const bool is_last = shape.inner == 1;
  if (vector == nullptr || lines < 8 || (is_last && shape.length > longest_transposed_line)) {
    for (size_t i = 0; i < lines; ++i)
      found[i] = scan_line<Better>(input + i * (is_last ? shape.length : 1), shape.length, shape.inner);
    return;
  }
  std::array<T, scanned_lines * longest_transposed_line> transposed;
  if (is_last) {
    constexpr int64_t unit = sizeof(T);
    const auto length = static_cast<int64_t>(shape.length), count = static_cast<int64_t>(lines);
    vector->transpose({.rows = {length, unit, count * unit},
                       .columns = {count, length * unit, unit},
                       .unit = unit,
                       .from = reinterpret_cast<const std::byte*>(input),
                       .to = reinterpret_cast<std::byte*>(transposed.data())});
    input = transposed.data();
  }
  const size_t step = is_last ? lines : shape.inner;
  if constexpr (sizeof(T) == 1) {
    if (shape.length <= 256) return scan_across<Better, uint8_t>(input, shape.length, step, lines, found);
  }
  scan_across<Better, int32_t>(input, shape.length, step, lines, found);
}

}  // namespace

template <class T, class Total>
void sum_along(AxisShape shape, const T* input, Total* totals, ThreadPool& pool) {
  constexpr size_t widest = 32;
  for_line_groups(shape, widest, pool, [&](size_t from, size_t to, size_t lines) {
    if (shape.inner == 1)
      return sum_lines<(std::is_integral_v<T> ? 1 : 8), true>(shape, input + from, lines, totals + to);
    sum_lines<widest, false>(shape, input + from, lines, totals + to);
  });
}

template <class T>
void arg_extreme_along(const ArgExtreme& job, const MovementKernels* vector, const T* input, void* indices,
                       ThreadPool& pool) {
  const auto scan_group = job.largest ? scan_lines<std::greater<>, T> : scan_lines<std::less<>, T>;
  for_line_groups(job.shape, scanned_lines, pool, [&](size_t from, size_t to, size_t lines) {
    std::array<uint32_t, scanned_lines> found;
    scan_group(job.shape, vector, input + from, lines, found.data());
    if (job.wide_indices) {
      std::copy_n(found.begin(), lines, static_cast<int64_t*>(indices) + to);
    } else {
      std::copy_n(found.begin(), lines, static_cast<int32_t*>(indices) + to);
    }
  });
}

template void sum_along(AxisShape, const float*, float*, ThreadPool&);
template void sum_along(AxisShape, const int8_t*, int64_t*, ThreadPool&);
template void sum_along(AxisShape, const uint8_t*, int64_t*, ThreadPool&);
template void arg_extreme_along(const ArgExtreme&, const MovementKernels*, const float*, void*, ThreadPool&);
template void arg_extreme_along(const ArgExtreme&, const MovementKernels*, const int8_t*, void*, ThreadPool&);
template void arg_extreme_along(const ArgExtreme&, const MovementKernels*, const uint8_t*, void*, ThreadPool&);
template void arg_extreme_along(const ArgExtreme&, const MovementKernels*, const int32_t*, void*, ThreadPool&);

}  // namespace opfit::kernels

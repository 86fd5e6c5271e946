#include "kernels/convolution/row_convolution.hpp"

#include <algorithm>
#include <array>

namespace opfit::kernels {

int64_t RowConvolution::input_row(const RowWalk& walk, int64_t index) const {
  const WindowAxis& y = spec.window.y;
  return shares_rows ? y.source(walk.first, index) : y.source(walk.first + index / y.size, index % y.size);
}

RowWalk RowConvolution::walk_from(size_t index) const {
  const size_t height = spec.window.y.output(), image = index / height, row = index % height;
  const size_t length = height / spacing, in_longer = height % spacing * (length + 1);
  const bool is_longer = row < in_longer;
  const size_t rest = is_longer ? row : row - in_longer, count = length + (is_longer ? 1 : 0);
  const size_t remainder = (is_longer ? 0 : height % spacing) + rest / count;
  return {image, static_cast<int64_t>(remainder + rest % count * spacing), count - rest % count};
}

void RowConvolution::run_with(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) const {
  pool.reserve_scratch(scratch_bytes());
  const WindowAxis& y = spec.window.y;
  const size_t row_bytes = spec.window.x.input * spec.input_channels * size_of(spec.element);
  const std::span memory(static_cast<const std::byte*>(input), spec.window.batch * y.input * row_bytes);
  const Pitches pitches = spec.output_pitches();
  for_each_walk(pool, longest_walk, row_cost, [&](const RowWalk& walk, int thread) {
    std::array<const std::byte*, max_input_rows> table;  // NOLINT(*-member-init): the part that is used is filled
    const std::span rows(table.data(), input_rows(walk.count));
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      const int64_t row = input_row(walk, i);
      rows[i] = y.holds(row) ? &memory[(walk.image * y.input + row) * row_bytes] : nullptr;
    }
    const size_t first = pitches.offset(walk.image, walk.first, 0), pitch = spacing * pitches.row;
    run_walk({rows, memory}, walk.count, static_cast<std::byte*>(output) + first * spec.result_size(), pitch,
             pool.scratch(thread));
    for (size_t i = 0; epilogue.run && i < walk.count; ++i) epilogue.run(first + i * pitch, pitches.row);
  });
}

}  // namespace opfit::kernels

#include "kernels/convolution/bottleneck.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace opfit::kernels {

Bottleneck::Bottleneck(Pointwise expand, std::unique_ptr<RowConvolution> depthwise, Pointwise project, ThreadPool& pool)
    : expand_(std::move(expand)),
      depthwise_(std::move(depthwise)),
      project_(std::move(project)),
      walk_(depthwise_->longest_walk),
      workers_(pool.size()) {
  constexpr size_t cached_bytes = 384 << 10;
  const ConvolutionSpec& spec = depthwise_->spec;
  const WindowAxis& y = spec.window.y;
  wide_bytes_ = spec.window.x.input * spec.input_channels * size_of(spec.element);
  narrow_pitch_ = round_up(spec.output_pitches().row * size_of(spec.element), cache_line);
  // Short walks are slower, so large rows may overflow the budget.
  for (const size_t shortest = divide_up(walk_, 3);; --walk_) {
    ring_rows_ = expand_.kernel ? (walk_ - 1) * y.stride + (y.span() - 1) / depthwise_->spacing + 1 : 0;
    if (walk_ == shortest || ring_bytes() + walk_ * narrow_pitch_ <= cached_bytes) break;
  }
  pool.reserve_scratch(scratch_bytes());
  for (Worker& worker : workers_) {
    worker.held.resize(ring_rows_);
    for (const Pointwise* layer : {&expand_, &project_})
      if (layer->kernel) worker.alone.reserve_scratch(layer->kernel->scratch_bytes());
  }
}

// The ring is long enough that each row of a walk has a place of its own.
const std::byte* Bottleneck::expanded_row(const std::byte* input, size_t image, int64_t y, Worker& worker,
                                          std::byte* ring) const {
  const ConvolutionSpec& spec = depthwise_->spec;
  const int64_t row = static_cast<int64_t>(image) * spec.window.y.input + y;
  if (!expand_.kernel) return input + row * wide_bytes_;
  const size_t place = y / depthwise_->spacing % ring_rows_;
  std::byte* const to = ring + place * wide_bytes_;
  if (std::exchange(worker.held[place], row) != row)
    expand_.kernel->run(input + row * spec.window.x.input * expand_.outer_channels * size_of(spec.element), to,
                        worker.alone);
  return to;
}

void Bottleneck::run(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) {
  const RowConvolution& depthwise = *depthwise_;
  const Window& window = depthwise.spec.window;
  const auto* const image = static_cast<const std::byte*>(input);
  const size_t size = size_of(depthwise.spec.element), height = window.y.output(),
               input_bytes = window.batch * window.y.input * wide_bytes_;
  const size_t results = window.x.output() * project_.outer_channels;
  for (Worker& worker : workers_) std::ranges::fill(worker.held, -1);
  depthwise.for_each_walk(pool, walk_, 3 * depthwise.row_cost, [&](const RowWalk& walk, int thread) {
    Worker& worker = workers_[thread];
    auto* const ring = static_cast<std::byte*>(pool.scratch(thread));
    std::byte* const filtered = ring + ring_bytes();
    std::array<const std::byte*, RowConvolution::max_input_rows>
        table;  // NOLINT(*-member-init): the part that is used is filled
    const WalkInput wide{{table.data(), depthwise.input_rows(walk.count)},
                         {expand_.kernel ? ring : image, expand_.kernel ? ring_rows_ * wide_bytes_ : input_bytes}};
    for (int64_t i = 0; i < std::ssize(wide.rows); ++i) {
      const int64_t row = depthwise.input_row(walk, i);
      wide.rows[i] = window.y.holds(row) ? expanded_row(image, walk.image, row, worker, ring) : nullptr;
    }
    depthwise.run_walk(wide, walk.count, filtered, narrow_pitch_ / size, filtered + walk_ * narrow_pitch_);
    for (size_t i = 0; i < walk.count; ++i) {
      const size_t first = (walk.image * height + walk.first + i * depthwise.spacing) * results;
      project_.kernel->run(filtered + i * narrow_pitch_, static_cast<std::byte*>(output) + first * size, worker.alone);
      if (epilogue.run) epilogue.run(first, results);
    }
  });
}

}  // namespace opfit::kernels

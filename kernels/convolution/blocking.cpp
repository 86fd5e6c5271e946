#include "kernels/convolution/blocking.hpp"

#include <algorithm>
#include <cstring>

namespace opfit::kernels {
namespace {

bool is_padded(const WindowAxis& axis) { return axis.before > 0 || axis.after > 0; }

}  // namespace

Blocking::Axis::Axis(const WindowAxis& axis, size_t outputs, bool in_place)
    : block(outputs), output_step(axis.stride), tap_step(axis.dilation) {
  gathered = !in_place && outputs * axis.size < extent(axis, outputs);
  if (gathered) output_step = axis.size;
  if (gathered || axis.size == 1) tap_step = 1;
}

size_t Blocking::Axis::extent(const WindowAxis& axis, size_t outputs) const {
  return (outputs - 1) * output_step + (axis.size - 1) * tap_step + 1;
}

int64_t Blocking::Axis::source(const WindowAxis& axis, size_t first_output, size_t position) const {
  if (gathered) return axis.source(first_output + position / axis.size, position % axis.size);
  return axis.source(first_output, 0) + static_cast<int64_t>(position);
}

Blocking::Blocking(const ConvolutionSpec& spec, const Microkernel& kernel, size_t channels, bool depthwise)
    : window_(spec.window),
      output_(spec.output_pitches()),
      kernel_(kernel),
      element_size_(size_of(spec.element)),
      input_channels_(spec.input_channels),
      copies_(depthwise ? spec.group_outputs() : 1),
      pointwise_(window_.y.is_pointwise() && window_.x.is_pointwise() && !spec.scattered),
      in_place_(spec.element == Element::float32 && !depthwise && !is_padded(window_.y) && !is_padded(window_.x)),
      flip_((spec.element == Element::int8) == (kernel.input == Operand::int8) ? 0 : 0x80),
      pixel_pitch_(in_place_ ? input_channels_ : channels * copies_) {
  if (pointwise_) {
    window_ = {.y = {.input = static_cast<int64_t>(window_.output_pixels())}};
    output_.row = output_.pixel;
  }
  choose_block(depthwise);
  row_pitch_ = (in_place_ ? window_.x.input : x_.extent(window_.x, x_.block)) * pixel_pitch_;

  const bool rows_are_runs = !depthwise && x_.tap_step == 1 && pixel_pitch_ == channels;
  run_length_ = depthwise ? 1 : rows_are_runs ? window_.x.size * channels : channels;
  for (int64_t y = 0; y < window_.y.size; ++y) {
    for (int64_t x = 0; x < (rows_are_runs ? 1 : window_.x.size); ++x) {
      run_offsets_.push_back(y * y_.tap_step * row_pitch_ + x * x_.tap_step * pixel_pitch_);
    }
  }
  whole_ = offsets_for(x_.block);
  rightmost_ = offsets_for(window_.x.output() % x_.block);

  if (!is_padded(window_.y) && !is_padded(window_.x)) return;
  padding_.resize(row_pitch_ * size_of(kernel.input));
  if (spec.element == Element::float32) return;
  const std::vector<uint8_t> zeros(row_pitch_, static_cast<uint8_t>(spec.requantization.input_zero_point));
  kernel.stage({.from = zeros.data(), .to = padding_.data(), .length = row_pitch_, .count = 1, .flip = flip_});
}

void Blocking::choose_block(bool depthwise) {
  // A depthwise kernel does little arithmetic for each load, so its input must fit the L1 cache.
  const size_t budget = depthwise ? 28 << 10 : 64 << 10;
  constexpr size_t min_pixels = 3 * strip_pixels, max_pixels = 64 * strip_pixels, rows_worth_their_halo = 4;
  const auto fits = [&](size_t rows, size_t columns) {
    if (rows * columns <= min_pixels) return true;
    const size_t height = Axis(window_.y, rows, false).extent(window_.y, rows);
    const size_t width = Axis(window_.x, columns, false).extent(window_.x, columns);
    return rows * columns <= max_pixels && height * width * pixel_pitch_ * size_of(kernel_.input) <= budget;
  };

  const size_t height = window_.y.output(), width = window_.x.output();
  size_t rows = std::min(height, pointwise_ ? strip_pixels : rows_worth_their_halo), columns = width;
  while (!fits(rows, columns)) columns = round_up(divide_up(columns, 2), 4);
  while (rows < height && fits(rows + row_unit(), columns)) rows += row_unit();
  y_ = Axis(window_.y, rows, in_place_);
  x_ = Axis(window_.x, columns, in_place_);
}

Blocking::Offsets Blocking::offsets_for(size_t columns) const {
  Offsets offsets;
  for (size_t y = 0; y < y_.block; ++y) {
    for (size_t x = 0; x < columns; ++x) {
      offsets.input.push_back(y * y_.output_step * row_pitch_ + x * x_.output_step * pixel_pitch_);
      offsets.output.push_back(output_.offset(0, y, x));
    }
  }
  return offsets;
}

size_t Blocking::scratch_bytes() const {
  constexpr size_t widest_vector = 64;  // Kernels may read this far past the last element that they need.
  return in_place_ ? 0 : y_.extent(window_.y, y_.block) * row_pitch_ * size_of(kernel_.input) + widest_vector;
}

void Blocking::describe(const Block& block, ConvolutionJob& job) const {
  const Offsets& offsets = block.columns == x_.block ? whole_ : rightmost_;
  job.pixels = block.rows * block.columns;
  job.columns = block.columns;
  job.input_offsets = offsets.input.data();
  job.output_offsets = offsets.output.data();
  job.run_offsets = run_offsets_.data();
  job.runs = run_offsets_.size();
  job.run_length = kernel_.input == Operand::float32 ? run_length_ : round_up(run_length_, kernel_.depth);
  job.adjacent_taps = x_.tap_step == 1 ? window_.x.size : 0;
  job.column_step = x_.output_step;
  job.pixel_pitch = pixel_pitch_;
}

const void* Blocking::stage(const Block& block, const void* input, void* scratch) const {
  const auto& [batch, y, x] = window_;
  const size_t pixel_bytes = input_channels_ * element_size_;
  const auto row = [&](size_t index) {
    const size_t pixel = (block.image * window_.y.input + index) * window_.x.input;
    return static_cast<const std::byte*>(input) + pixel * pixel_bytes + block.channel * element_size_;
  };
  if (in_place_) return row(y.source(block.row, 0)) + x.source(block.column, 0) * pixel_bytes;

  auto* to = static_cast<std::byte*>(scratch);
  if (pointwise_) {
    copy(block, row(block.row), 1, block.rows, to);
    return scratch;
  }
  if (!y_.gathered && !x_.gathered && block.channels == input_channels_) {
    stage_rectangle(block, row(0), to);
    return scratch;
  }
  for (size_t i = 0; i < y_.extent(y, block.rows); ++i, to += row_pitch_ * size_of(kernel_.input)) {
    const int64_t source = y_.source(y, block.row, i);
    if (y.holds(source)) {
      stage_row(block, row(source), to);
    } else {
      pad(x_.extent(x, block.columns), to);
    }
  }
  return scratch;
}

// Whole pixels with no gaps take one call of the kernel for all rows.
void Blocking::stage_rectangle(const Block& block, const std::byte* image, std::byte* to) const {
  // The part of an axis's staged positions that is not padding, and where it starts in the input.
  struct Held {
    size_t begin, end, size, source;
  };
  const auto held = [](const WindowAxis& axis, size_t first_output, size_t extent) {
    const int64_t first = axis.source(first_output, 0), size = static_cast<int64_t>(extent);
    const auto begin = static_cast<size_t>(std::clamp<int64_t>(-first, 0, size));
    return Held{begin, static_cast<size_t>(std::clamp<int64_t>(axis.input - first, 0, size)), extent, first + begin};
  };
  const Held y = held(window_.y, block.row, y_.extent(window_.y, block.rows));
  const Held x = held(window_.x, block.column, x_.extent(window_.x, block.columns));
  const size_t pixel_bytes = pixel_pitch_ * size_of(kernel_.input), row_bytes = row_pitch_ * size_of(kernel_.input);
  if (y.begin < y.end && x.begin < x.end) {
    const size_t from_pitch = window_.x.input * input_channels_;
    kernel_.stage({image + (y.source * from_pitch + x.source * input_channels_) * element_size_,
                   to + y.begin * row_bytes + x.begin * pixel_bytes, (x.end - x.begin) * input_channels_,
                   y.end - y.begin, from_pitch, row_pitch_, flip_, copies_});
  }
  for (size_t i = 0; i < y.size; ++i, to += row_bytes) {
    const bool is_held = i >= y.begin && i < y.end;
    pad(is_held ? x.begin : x.size, to);
    if (is_held) pad(x.size - x.end, to + x.end * pixel_bytes);
  }
}

void Blocking::stage_row(const Block& block, const std::byte* row, std::byte* to) const {
  const WindowAxis& x = window_.x;
  const size_t staged_pixel_bytes = pixel_pitch_ * size_of(kernel_.input);
  // Stages `count` pixels, `step` apart from `first` on.
  const auto stretch = [&](int64_t first, int64_t step, int64_t count) {
    const auto count_before = [&](int64_t position) {
      const int64_t distance = position - first;
      return std::clamp<int64_t>(step == 1 ? distance : (distance + step - 1) / step, 0, count);
    };
    const int64_t begin = count_before(0), end = count_before(x.input);
    pad(begin, to);
    if (begin < end) {
      const std::byte* from = row + (first + begin * step) * input_channels_ * element_size_;
      copy(block, from, step, end - begin, to + begin * staged_pixel_bytes);
    }
    pad(count - end, to + end * staged_pixel_bytes);
    to += count * staged_pixel_bytes;
  };

  if (!x_.gathered) return stretch(x.source(block.column, 0), 1, x_.extent(x, block.columns));
  if (x.size == 1) return stretch(x.source(block.column, 0), x.stride, block.columns);
  for (size_t i = 0; i < block.columns; ++i) stretch(x.source(block.column + i, 0), x.dilation, x.size);
}

void Blocking::copy(const Block& block, const std::byte* from, size_t step, size_t pixels, std::byte* to) const {
  StageJob job{from, to, block.channels, pixels, step * input_channels_, pixel_pitch_, flip_, copies_};
  if (job.from_pitch == job.length) {
    job.length *= pixels;
    job.count = 1;
  }
  kernel_.stage(job);
}

void Blocking::pad(size_t pixels, std::byte* to) const {
  if (pixels > 0) std::memcpy(to, padding_.data(), pixels * pixel_pitch_ * size_of(kernel_.input));
}

}  // namespace opfit::kernels

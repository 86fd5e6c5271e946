// Cuts the rows of an 8-bit depthwise convolution into stretches, and packs weights for each kind of stretch.
#include "kernels/convolution/dot_depthwise.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>

#include "kernels/convolution/requantization.hpp"

namespace opfit::kernels {
namespace {

// Weights less their zero point may not fit int8, so the negated zero point is a filter of its own.
int32_t second_filter_weight(const ConvolutionSpec& spec) {
  return signed_offset(spec.element) - spec.requantization.weight_zero_point;
}

size_t shared_step_of(const Window& window) {
  const WindowAxis& y = window.y;
  const bool shares_rows = y.stride == 1 || (y.stride == 2 && y.dilation == 1);
  return y.size == 3 && window.x.size == 3 && shares_rows ? y.stride : 0;
}

class DotDepthwise final : public Convolution {
 public:
  DotDepthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector)
      : spec_(spec),
        y_(spec.window.y),
        x_(spec.window.x),
        vector_(vector),
        channels_(spec.groups),
        width_(dot_taps * vector.lanes),
        row_bytes_(x_.input * channels_),
        shared_step_(shared_step_of(spec.window)),
        splits_rows_(shared_step_ != 0 && x_.stride == 2 && 2 * channels_ <= width_),
        filters_(second_filter_weight(spec) != 0 ? 2 : 1),
        kind_pitch_((1 + filters_ * (shared_step_ != 0 ? 3 : divide_up(spec.depth(), dot_taps))) * width_),
        flip_((spec.element == Element::int8) == (vector.gemm_bytes.input == Operand::int8) ? 0 : 0x80),
        padding_(round_up(row_bytes_, width_) + 2 * width_,
                 static_cast<uint8_t>(spec.requantization.input_zero_point)) {
    cut_row_into_stretches();
  }

  void set_weights(const void* weights, const void* bias) override {
    for (const auto& [kind, index] : kinds_)
      pack(kind, static_cast<const uint8_t*>(weights), static_cast<const int32_t*>(bias),
           &weights_[index * kind_pitch_]);
  }

  std::string_view name() const override { return "depthwise"; }
  size_t scratch_bytes() const override {
    return (splits_rows_ ? shared_step_ * max_dot_rows + 2 : overreaches_ ? 2 : 0) * padding_.size();
  }

  void run(const void* input, void* output, ThreadPool& pool) const override {
    pool.reserve_scratch(scratch_bytes());
    const size_t height = y_.output(), rows = spec_.window.batch * height;
    // Long walks are the quickest, so each thread takes one share.
    const size_t cost = stretches_.size() * (kind_pitch_ / vector_.lanes + 16);
    const size_t parts = std::min<size_t>(pool.parts_for(rows, cost), pool.size());
    pool.run(parts, [&](size_t part, int thread) {
      for (size_t row = rows * part / parts, end = rows * (part + 1) / parts; row < end;) {
        const size_t count = std::min(end - row, height - row % height);
        run_rows(static_cast<const uint8_t*>(input), row / height, row % height, count, output,
                 static_cast<uint8_t*>(pool.scratch(thread)));
        row += count;
      }
    });
  }

 private:
  // Stretches of one kind have the same weights.
  struct Kind {
    size_t channel;
    std::array<std::pair<int64_t, int64_t>, max_dot_side>
        held;  // For each column of the window: the bytes that are not padding.

    auto operator<=>(const Kind&) const = default;
  };

  // Which byte of a stretch a lane has, once interleaved.
  size_t byte_in(size_t lane) const { return lane % vector_.lanes / 4 * 16 + lane / vector_.lanes * 4 + lane % 4; }

  // A run of pixels in a row, and a pixel's offset from its start. All count bytes.
  struct Place {
    int64_t origin;
    int64_t size;
    int64_t offset;
  };

  Place locate(int64_t column) const {
    const auto pixel = static_cast<int64_t>(channels_);
    if (!splits_rows_) return {0, x_.input * pixel, column * pixel};
    const int64_t is_odd = column & 1, even_bytes = (x_.input + 1) / 2 * pixel;
    return {is_odd * even_bytes, (x_.input + 1 - is_odd) / 2 * pixel, (column >> 1) * pixel};
  }

  void split(const uint8_t* row, uint8_t* to) const {
    for (const int64_t column : {0, 1})
      vector_.gemm_bytes.stage({.from = row + column * channels_,
                                .to = to + locate(column).origin,
                                .length = channels_,
                                .count = locate(column).size / channels_,
                                .from_pitch = 2 * channels_,
                                .to_pitch = channels_});
  }

  // Stretches run on through the row, unless that makes too many kinds. The last overlaps the one before.
  void cut_row_into_stretches() {
    constexpr size_t short_period = 1024;
    const size_t row = x_.output() * channels_;
    const bool runs_on =
        (x_.stride == 1 || splits_rows_) && std::lcm(channels_, width_) <= std::max(short_period, 4 * channels_);
    const size_t segment = runs_on ? row : channels_;
    length_ = std::min(segment, width_);
    std::map<size_t, size_t> slots;
    std::vector<size_t> kind_of;
    for (size_t start = 0; start < row; start += segment) {
      for (size_t next = 0; next < segment; next += length_) {
        const size_t first = start + std::min(next, segment - length_);
        Kind kind{first % channels_, {}};
        DotStretch stretch{.output = first, .slot = slots.emplace(kind.channel, slots.size() * width_).first->second};
        for (int64_t x = 0; x < x_.size; ++x) {
          const auto [origin, size, offset] = locate(x_.source(static_cast<int64_t>(first / channels_), x));
          const int64_t inside = offset + static_cast<int64_t>(kind.channel), input = origin + inside;
          const int64_t begin = std::max<int64_t>(-inside, 0),
                        end = std::min(size - inside, static_cast<int64_t>(length_));
          if (begin >= end) continue;
          kind.held[x] = {begin, end};
          stretch.inputs[x] = input;
          overreaches_ |= input < 0 || input + width_ > row_bytes_;
        }
        kind_of.push_back(kinds_.emplace(kind, kinds_.size()).first->second);
        stretches_.push_back(stretch);
      }
    }
    weights_.resize(kinds_.size() * kind_pitch_);
    for (size_t i = 0; i < stretches_.size(); ++i) stretches_[i].weights = &weights_[kind_of[i] * kind_pitch_];
    RequantizationTable& table = requantization_.emplace(spec_, slots.size() * width_);
    for (const auto& [channel, slot] : slots)
      for (size_t lane = 0; lane < width_ && !spec_.raw_sums; ++lane)
        if (byte_in(lane) < length_)
          table.set(slot + lane, spec_.requantization.scale((channel + byte_in(lane)) % channels_));
  }

  void pack(const Kind& kind, const uint8_t* weights, const int32_t* bias, int32_t* to) const {
    const int32_t second = second_filter_weight(spec_);
    const uint8_t flipped = padding_[0] ^ flip_;
    const int32_t zero = vector_.gemm_bytes.input == Operand::int8 ? static_cast<int8_t>(flipped) : flipped;
    for (size_t lane = 0; lane < width_; ++lane) {
      const auto byte = static_cast<int64_t>(byte_in(lane));
      const size_t channel = (kind.channel + byte) % channels_;
      int64_t folded = bias != nullptr && byte_in(lane) < length_ ? bias[channel] : 0;
      for (size_t tap = 0; tap < spec_.depth(); ++tap) {
        const auto [begin, end] = kind.held[tap % x_.size];
        if (byte < begin || byte >= end) continue;
        const size_t place = shared_step_ != 0 ? tap / 3 * dot_taps + tap % 3 : tap;
        auto* const packed =
            reinterpret_cast<int8_t*>(to + (1 + place / dot_taps * filters_) * width_ + lane) + place % dot_taps;
        *packed = static_cast<int8_t>(weights[spec_.weight_index(channel, tap)] - signed_offset(spec_.element));
        if (second != 0) packed[width_ * dot_taps] = static_cast<int8_t>(second);
        folded -= int64_t{zero} * (*packed + second);
      }
      to[lane] = static_cast<int32_t>(folded);
    }
  }

  void run_rows(const uint8_t* input, size_t image, int64_t first, int64_t count, void* output,
                uint8_t* scratch) const {
    const size_t last = spec_.window.batch * y_.input - 1;
    const auto row_at = [&](int64_t y, size_t entry) -> const uint8_t* {
      if (!y_.holds(y)) return &padding_[width_];
      const size_t index = image * y_.input + y;
      const uint8_t* const row = input + index * row_bytes_;
      const auto copy = [&](size_t slot) { return scratch + slot * padding_.size() + width_; };
      if (splits_rows_) {
        split(row, copy(entry));
        return copy(entry);
      }
      // The input's first and last rows have no neighbours to reach into.
      if (!overreaches_ || (index != 0 && index != last)) return row;
      return static_cast<uint8_t*>(std::memcpy(copy(index == 0 ? 0 : 1), row, row_bytes_));
    };
    const Pitches pitches = spec_.output_pitches();
    const int64_t spacing = shared_step_ != 0 ? y_.dilation : 1;     // Of rows whose windows overlap.
    std::array<const uint8_t*, max_dot_rows * max_dot_side> inputs;  // NOLINT(*-member-init): filled for each walk
    DotDepthwiseJob job{.stretches = stretches_.data(),
                        .count = stretches_.size(),
                        .length = length_,
                        .height = static_cast<size_t>(y_.size),
                        .width = static_cast<size_t>(x_.size),
                        .filters = filters_,
                        .shared_step = shared_step_,
                        .inputs = inputs.data(),
                        .flip = flip_,
                        .row_pitch = spacing * pitches.row};
    requantization_->describe(0, job.layer);
    for (int64_t phase = 0; phase < std::min(spacing, count); ++phase) {
      const size_t rows = divide_up(count - phase, spacing), walks = divide_up(rows, max_dot_rows);
      for (size_t walk = 0; walk < walks; ++walk) {
        const int64_t top = first + phase + static_cast<int64_t>(rows * walk / walks) * spacing;
        job.rows = rows * (walk + 1) / walks - rows * walk / walks;
        for (size_t row = 0, entry = 0; row < job.rows; ++row)
          for (int64_t tap = row == 0 || shared_step_ == 0 ? 0 : y_.size - y_.stride; tap < y_.size; ++tap, ++entry)
            inputs[entry] = row_at(y_.source(top + static_cast<int64_t>(row) * spacing, tap), entry);
        job.layer.output = static_cast<std::byte*>(output) + pitches.offset(image, top, 0) * spec_.result_size();
        vector_.dot_depthwise(job);
      }
    }
  }

  ConvolutionSpec spec_;
  WindowAxis y_;
  WindowAxis x_;
  const ConvolutionKernels& vector_;
  size_t channels_;
  size_t width_;  // Bytes in a vector.
  size_t row_bytes_;
  size_t shared_step_;
  bool splits_rows_;  // Into even and odd pixels, so that a vector holds several despite the stride.
  size_t filters_;
  size_t kind_pitch_;
  uint8_t flip_;
  AlignedVector<uint8_t> padding_;  // A row of input, with a vector to spare at each end.
  size_t length_ = 0;
  bool overreaches_ = false;
  std::vector<DotStretch> stretches_;
  std::map<Kind, size_t> kinds_;
  AlignedVector<int32_t> weights_;
  std::optional<RequantizationTable> requantization_;
};

}  // namespace

std::unique_ptr<Convolution> make_dot_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  const WindowAxis &y = spec.window.y, &x = spec.window.x;
  const bool is_depthwise = spec.groups > 1 && spec.group_inputs() == 1 && spec.group_outputs() == 1;
  if (!vector.dot_depthwise || spec.element == Element::float32 || spec.scattered || !is_depthwise) return nullptr;
  const bool fills_a_vector = x.input * spec.groups >= dot_taps * vector.lanes;
  const bool window_suits = std::max(y.size, x.size) <= int64_t{max_dot_side};
  if (!fills_a_vector || !window_suits || second_filter_weight(spec) > INT8_MAX) return nullptr;
  return std::make_unique<DotDepthwise>(spec, vector);
}

}  // namespace opfit::kernels

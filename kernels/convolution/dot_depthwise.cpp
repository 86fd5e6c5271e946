// Cuts the rows of an 8-bit depthwise convolution into stretches, and packs weights for each kind of stretch.
#include "kernels/convolution/dot_depthwise.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>
#include <tuple>

#include "kernels/convolution/requantization.hpp"

namespace opfit::kernels {
namespace {

// Weights less their zero point may not fit int8, so the negated zero point is a filter of its own.
int32_t second_filter_weight(const ConvolutionSpec& spec) {
  return signed_offset(spec.element) - spec.requantization.weight_zero_point;
}

bool is_shared_3x3(const Window& window) {
  return window.y.size == 3 && window.x.size == 3 && can_share_rows(window.y);
}

static_assert(max_dot_rows * max_dot_side <= RowConvolution::max_input_rows);

class DotDepthwise final : public RowConvolution {
 public:
  DotDepthwise(const ConvolutionSpec& layer, const ConvolutionKernels& vector)
      : RowConvolution(layer, is_shared_3x3(layer.window), max_dot_rows,
                       layer.output_pitches().row / vector.lanes * (layer.depth() / 2 + 4)),
        x_(spec.window.x),
        vector_(vector),
        channels_(spec.groups),
        width_(dot_taps * vector.lanes),
        row_bytes_(x_.input * channels_),
        splits_rows_(shares_rows && x_.stride == 2 && 2 * channels_ <= width_),
        filters_(second_filter_weight(spec) != 0 ? 2 : 1),
        kind_pitch_((1 + filters_ * (shares_rows ? 3 : divide_up(spec.depth(), dot_taps))) * width_),
        flip_((spec.element == Element::int8) == (vector.gemm_bytes.input == Operand::int8) ? 0 : 0x80),
        padding_(round_up(row_bytes_, width_) + 2 * width_,
                 static_cast<std::byte>(spec.requantization.input_zero_point)) {
    cut_row_into_stretches();
  }

  void set_weights(const void* weights, const void* bias) override {
    for (const auto& [kind, index] : kinds_)
      pack(kind, static_cast<const uint8_t*>(weights), static_cast<const int32_t*>(bias),
           &weights_[index * kind_pitch_]);
  }

  size_t scratch_bytes() const override {
    return (splits_rows_ ? input_rows(longest_walk) : overreaches_ ? 2 : 0) * padding_.size();
  }

  void run_walk(const WalkInput& input, size_t count, void* output, size_t pitch, void* scratch) const override {
    const auto copy = [&](size_t slot) { return static_cast<std::byte*>(scratch) + slot * padding_.size() + width_; };
    for (size_t i = 0; i < input.rows.size(); ++i) {
      const std::byte*& row = input.rows[i];
      if (row == nullptr) {
        row = &padding_[width_];
      } else if (splits_rows_) {
        split(row, copy(i));
        row = copy(i);
      } else if (const bool is_first = row == input.memory.data();
                 overreaches_ && (is_first || row == input.memory.last(row_bytes_).data())) {
        // It has no neighbour to reach into.
        row = static_cast<std::byte*>(std::memcpy(copy(is_first ? 0 : 1), row, row_bytes_));
      }
    }
    DotDepthwiseJob job{.layer = scaling_,
                        .stretches = stretches_.data(),
                        .count = stretches_.size(),
                        .length = length_,
                        .height = static_cast<size_t>(spec.window.y.size),
                        .width = static_cast<size_t>(x_.size),
                        .filters = filters_,
                        .shared_step = static_cast<size_t>(shares_rows ? spec.window.y.stride : 0),
                        .inputs = input.rows.data(),
                        .flip = flip_,
                        .rows = count,
                        .row_pitch = pitch};
    job.layer.output = output;
    vector_.dot_depthwise(job);
  }

 private:
  // Stretches of one kind have the same weights.
  struct Kind {
    size_t channel;
    std::array<std::pair<int64_t, int64_t>, max_dot_side>
        held;  // For each column of the window: the bytes that are not padding.

    bool operator<(const Kind& other) const { return std::tie(channel, held) < std::tie(other.channel, other.held); }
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

  void split(const std::byte* row, std::byte* to) const {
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
    RequantizationTable& table = requantization_.emplace(spec, slots.size() * width_);
    for (const auto& [channel, slot] : slots)
      for (size_t lane = 0; lane < width_ && !spec.raw_sums; ++lane)
        if (byte_in(lane) < length_)
          table.set(slot + lane, spec.requantization.scale((channel + byte_in(lane)) % channels_));
    table.describe(0, scaling_);
  }

  void pack(const Kind& kind, const uint8_t* weights, const int32_t* bias, int32_t* to) const {
    const int32_t second = second_filter_weight(spec);
    const uint8_t flipped = static_cast<uint8_t>(padding_[0]) ^ flip_;
    const int32_t zero = vector_.gemm_bytes.input == Operand::int8 ? static_cast<int8_t>(flipped) : flipped;
    for (size_t lane = 0; lane < width_; ++lane) {
      const auto byte = static_cast<int64_t>(byte_in(lane));
      const size_t channel = (kind.channel + byte) % channels_;
      int64_t folded = bias != nullptr && byte_in(lane) < length_ ? bias[channel] : 0;
      for (size_t tap = 0; tap < spec.depth(); ++tap) {
        const auto [begin, end] = kind.held[tap % x_.size];
        if (byte < begin || byte >= end) continue;
        const size_t place = shares_rows ? tap / 3 * dot_taps + tap % 3 : tap;
        auto* const packed =
            reinterpret_cast<int8_t*>(to + (1 + place / dot_taps * filters_) * width_ + lane) + place % dot_taps;
        *packed = static_cast<int8_t>(weights[spec.weight_index(channel, tap)] - signed_offset(spec.element));
        if (second != 0) packed[width_ * dot_taps] = static_cast<int8_t>(second);
        folded -= int64_t{zero} * (*packed + second);
      }
      to[lane] = static_cast<int32_t>(folded);
    }
  }

  WindowAxis x_;
  const ConvolutionKernels& vector_;
  size_t channels_;
  size_t width_;  // Bytes in a vector.
  size_t row_bytes_;
  bool splits_rows_;  // Into even and odd pixels, so that a vector holds several despite the stride.
  size_t filters_;
  size_t kind_pitch_;
  uint8_t flip_;
  AlignedVector<std::byte> padding_;  // A row of input, with a vector to spare at each end.
  size_t length_ = 0;
  bool overreaches_ = false;
  std::vector<DotStretch> stretches_;
  std::map<Kind, size_t> kinds_;
  AlignedVector<int32_t> weights_;
  std::optional<RequantizationTable> requantization_;
  ConvolutionJob scaling_{};
};

}  // namespace

bool suits_dot_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  const WindowAxis &y = spec.window.y, &x = spec.window.x;
  const bool is_depthwise = spec.groups > 1 && spec.group_inputs() == 1 && spec.group_outputs() == 1;
  if (!vector.dot_depthwise || spec.element == Element::float32 || spec.scattered || !is_depthwise) return false;
  const bool fills_a_vector = x.input * spec.groups >= dot_taps * vector.lanes;
  const bool window_suits = std::max(y.size, x.size) <= int64_t{max_dot_side};
  return fills_a_vector && window_suits && second_filter_weight(spec) <= INT8_MAX;
}

std::unique_ptr<RowConvolution> make_dot_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  return std::make_unique<DotDepthwise>(spec, vector);
}

}  // namespace opfit::kernels

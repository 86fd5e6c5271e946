#include "kernels/convolution/packed_weights.hpp"

#include <algorithm>
#include <utility>

#include "kernels/convolution/blocking.hpp"
#include "kernels/convolution/panel_product.hpp"

namespace opfit::kernels {

template <class F>
void PackedWeights::for_each_panel(const F& f) const {
  for (size_t slice = 0; slice < spec_.output_channels; slice += layout_.slice_channels) {
    size_t slot = slice / layout_.slice_channels * slice_slots_;
    const size_t end = std::min(slice + layout_.slice_channels, spec_.output_channels);
    for (size_t channel = slice; channel < end; channel += width_, slot += width_)
      f(channel, slot, std::min(width_, end - channel));
  }
}

PackedWeights::PackedWeights(const ConvolutionSpec& spec, const ConvolutionKernels& vector, const Microkernel& kernel,
                             PanelLayout layout)
    : spec_(spec),
      vector_(vector),
      kernel_(kernel),
      layout_(layout),
      width_(vector.lanes / kernel.lanes_per_channel),
      row_length_(layout.runs * round_up(layout.run_length, kernel.depth)),
      slice_slots_(round_up(layout.slice_channels, vector.lanes)),
      slots_(divide_up(spec.output_channels, layout.slice_channels) * slice_slots_),
      // Spare steps keep panels that are read side by side from sharing cache sets, and make up the inner product's
      // threes.
      panel_pitch_((row_length_ + (kernel.run == vector.gemm_float.run && row_length_ % 3 == 1 ? 2 : kernel.depth)) *
                   width_) {
  if (kernel.weight == Operand::int8)
    unsubtracted_zero_point_ = spec.requantization.weight_zero_point - signed_offset(spec.element);
  const size_t extra_panels = unsubtracted_zero_point_ != 0 ? 1 : 0;
  const size_t overrun = kernel.run == vector.gemm_amx ? amx_depth * width_ : 0;
  const size_t bytes = (slots_ / width_ + extra_panels) * panel_pitch_ * size_of(kernel.weight) + overrun;
  if (spec.shared_panels) panels_ = *spec.shared_panels;
  if (!panels_ || panels_->bytes != bytes)
    panels_ = std::make_shared<Panels>(Panels{bytes, AlignedBuffer(bytes), AlignedBuffer(slots_ * sizeof(int32_t))});
  if (spec.shared_panels) *spec.shared_panels = panels_;
  if (spec.element == Element::float32 && kernel.depth == 1) return;

  rows_ = AlignedBuffer(width_ * row_length_ * size_of(kernel.weight));
  if (spec.element == Element::float32) return;
  if (spec.order == WeightOrder::outputs_last) transposed_.resize(width_ * spec.depth());
  if (extra_panels > 0) {
    const std::vector<int32_t> zero_points(spec.depth(), unsubtracted_zero_point_);
    for (size_t i = 0; i < width_; ++i)
      convert_channel(zero_points.data(), 0, reinterpret_cast<int8_t*>(rows_.data()) + i * row_length_);
    interleave(rows_.data(), width_, slots_);
  }
  RequantizationTable& table = requantization_.emplace(spec, slots_);
  if (spec.raw_sums) return;
  for_each_panel([&](size_t channel, size_t slot, size_t count) {
    for (size_t i = 0; i < count; ++i) table.set(slot + i, spec.requantization.scale(channel + i));
  });
}

// Makes a panel of the rows of `count` channels.
void PackedWeights::interleave(const void* rows, size_t count, size_t slot) {
  const size_t size = size_of(kernel_.weight);
  const auto unit = static_cast<int64_t>(kernel_.depth * size);
  const auto steps = static_cast<int64_t>(row_length_ / kernel_.depth);
  const auto move = unit <= 4 ? vector_.movement->transpose : vector_.movement->copy_runs;
  move({.rows = {steps, unit, unit * static_cast<int64_t>(width_)},
        .columns = {static_cast<int64_t>(count), steps * unit, unit},
        .unit = unit,
        .from = static_cast<const std::byte*>(rows),
        .to = panels_->weights.data() + slot / width_ * panel_pitch_ * size});
}

void PackedWeights::pack_floats(const float* weights, const float* bias) {
  for_each_panel([&](size_t channel, size_t slot, size_t count) {
    float* const biases = reinterpret_cast<float*>(panels_->bias.data()) + slot;
    for (size_t i = 0; i < count; ++i) biases[i] = bias ? bias[channel + i] : 0;
    if (kernel_.depth > 1) {
      auto* row = reinterpret_cast<float*>(rows_.data());
      for (size_t i = 0; i < count; ++i)
        for (size_t run = 0; run < layout_.runs; ++run, row += row_length_ / layout_.runs)
          for (size_t k = 0; k < layout_.run_length; ++k)
            row[k] = weights[spec_.weight_index(channel + i, run * layout_.run_length + k)];
      return interleave(rows_.data(), count, slot);
    }
    pack_float_panel(vector_, weights + spec_.weight_index(channel, 0), count, row_length_, spec_.weight_pitch(),
                     spec_.order, reinterpret_cast<float*>(panels_->weights.data()) + slot / width_ * panel_pitch_);
  });
}

// Writes a channel's weights, less `offset`, and returns their sum.
template <class Packed, class Source>
int64_t PackedWeights::convert_channel(const Source* weights, int32_t offset, Packed* row) const {
  const size_t length = layout_.run_length, padded = round_up(length, kernel_.depth);
  uint32_t sum = 0;  // It wraps, as the kernels' sums do.
  for (size_t run = 0; run < layout_.runs; ++run, row += padded, weights += length) {
    for (size_t i = 0; i < length; ++i) {
      const auto weight = static_cast<int16_t>(weights[i] - offset);
      row[i] = static_cast<Packed>(weight);
      sum += weight;
    }
  }
  return static_cast<int32_t>(sum);
}

// The 8-bit weights of `count` channels, one channel after another.
const void* PackedWeights::by_channel(const void* weights, size_t channel, size_t count) {
  const std::byte* first = static_cast<const std::byte*>(weights) + spec_.weight_index(channel, 0);
  if (spec_.order == WeightOrder::outputs_first) return first;
  const auto depth = static_cast<int64_t>(spec_.depth());
  vector_.movement->transpose({.rows = {static_cast<int64_t>(count), 1, depth},
                               .columns = {depth, static_cast<int64_t>(spec_.output_channels), 1},
                               .unit = 1,
                               .from = first,
                               .to = transposed_.data()});
  return transposed_.data();
}

// Kernels multiply staged inputs as they are; the input's zero point is folded into the bias.
template <class Packed, class Source>
void PackedWeights::pack_quantized(const Source* weights, const int32_t* bias) {
  const Requantization& q = spec_.requantization;
  const int64_t staged_zero =
      q.input_zero_point - signed_offset(spec_.element) + (kernel_.input == Operand::int8 ? 0 : 128);
  const int64_t unsubtracted = unsubtracted_zero_point_ * static_cast<int64_t>(spec_.depth());
  for_each_panel([&](size_t channel, size_t slot, size_t count) {
    const auto* channels = static_cast<const Source*>(by_channel(weights, channel, count));
    for (size_t i = 0; i < count; ++i) {
      const int64_t sum = convert_channel(channels + i * spec_.depth(), q.weight_zero_point - unsubtracted_zero_point_,
                                          reinterpret_cast<Packed*>(rows_.data()) + i * row_length_);
      const int64_t folded = (bias ? bias[channel + i] : 0) - staged_zero * (sum - unsubtracted);
      reinterpret_cast<int32_t*>(panels_->bias.data())[slot + i] = static_cast<int32_t>(folded);
    }
    interleave(rows_.data(), count, slot);
  });
}

void PackedWeights::pack(const void* weights, const void* bias) {
  if (std::exchange(panels_->is_final, spec_.shared_panels != nullptr)) return;
  panels_->balance.reset();
  if (spec_.element == Element::float32)
    return pack_floats(static_cast<const float*>(weights), static_cast<const float*>(bias));
  const auto pack_from = [&](const auto* source) {
    const auto* sums = static_cast<const int32_t*>(bias);
    if (kernel_.weight == Operand::float32) return pack_quantized<float>(source, sums);
    if (kernel_.weight == Operand::int16) return pack_quantized<int16_t>(source, sums);
    return pack_quantized<int8_t>(source, sums);
  };
  if (spec_.element == Element::int8) return pack_from(static_cast<const int8_t*>(weights));
  pack_from(static_cast<const uint8_t*>(weights));
}

Balance PackedWeights::balance_from(size_t slot) const {
  float* const arrays = panels_->balance->data();
  return {.input_scales = arrays + 2 * slots_, .channel_scales = arrays + slot, .weight_terms = arrays + slots_ + slot};
}

void PackedWeights::try_to_balance() {
  if (panels_->balance) return;
  AlignedVector<float>& arrays = panels_->balance.emplace(2 * slots_ + row_length_);
  AlignedVector<float> scratch(panel_pitch_);
  if (!vector_.balance_weights({reinterpret_cast<float*>(panels_->weights.data()), slots_ / width_, panel_pitch_,
                                row_length_, balance_from(0), scratch.data()}))
    arrays.clear();
}

void PackedWeights::describe(size_t slice, size_t panel, ConvolutionJob& job) const {
  const size_t slot = slice * slice_slots_ + panel * width_;
  const size_t panel_bytes = panel_pitch_ * size_of(kernel_.weight);
  job.panels = panels_->weights.data() + slot / width_ * panel_bytes;
  job.panel_pitch = panel_pitch_;
  job.zero_point_panel =
      unsubtracted_zero_point_ != 0 ? panels_->weights.data() + slots_ / width_ * panel_bytes : nullptr;
  job.bias = panels_->bias.data() + slot * sizeof(int32_t);
  job.clamp = spec_.clamp;
  if (is_balanced()) job.balance = balance_from(slot);
  if (requantization_) requantization_->describe(slot, job);
}

}  // namespace opfit::kernels

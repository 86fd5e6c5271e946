#include "kernels/convolution/packed_weights.hpp"

#include <type_traits>

namespace opfit::kernels {
namespace {

// Subtracting this from an 8-bit element brings it into the range of int8.
int32_t signed_offset(Element element) { return element == Element::uint8 ? 128 : 0; }

}  // namespace

PackedWeights::PackedWeights(const ConvolutionSpec& spec, const Microkernel& kernel, const Blocking& blocking,
                             size_t lanes, size_t slice_channels)
    : spec_(spec),
      kernel_(kernel),
      lanes_(lanes),
      runs_(blocking.runs()),
      run_length_(blocking.run_length()),
      slice_channels_(slice_channels),
      slice_slots_(round_up(slice_channels, lanes)),
      slots_(divide_up(spec.output_channels, slice_channels) * slice_slots_),
      // One step more than is needed, so that panels read side by side do not share cache sets.
      panel_pitch_((runs_ * round_up(run_length_, kernel.depth) + kernel.depth) * lanes),
      bias_(slots_ * sizeof(int32_t)) {
  if (kernel.weight == Operand::int8) {
    unsubtracted_zero_point_ = spec.requantization.weight_zero_point - signed_offset(spec.element);
  }
  const size_t extra_slots = unsubtracted_zero_point_ != 0 ? lanes : 0;
  panels_ = AlignedBuffer((slots_ + extra_slots) / lanes * panel_pitch_ * size_of(kernel.weight));
  for (size_t i = 0; i < extra_slots; ++i) pack_channel<int8_t>(slots_ + i, &unsubtracted_zero_point_, 0, 0);
  if (spec.raw_sums) scaling_ = Scaling::none;
  if (spec.requantizes()) prepare_requantization();
}

void PackedWeights::prepare_requantization() {
  const Requantization& q = spec_.requantization;
  if (q.in_floating_point) {
    scaling_ = Scaling::floating_point;
    scales_.resize(slots_);
    for (size_t channel = 0; channel < spec_.output_channels; ++channel) scales_[slot_of(channel)] = q.scale(channel);
    return;
  }
  mantissas_.resize(slots_);
  shifts_.resize(slots_, -1);
  for (size_t channel = 0; channel < spec_.output_channels; ++channel) {
    const Multiplier multiplier = Multiplier::of(q.scale(channel));
    if (multiplier.mantissa == 0) continue;
    mantissas_[slot_of(channel)] = multiplier.mantissa;
    shifts_[slot_of(channel)] = multiplier.shift;
    if (multiplier.shift >= 0) scaling_ = Scaling::any_shift;
  }
}

// Packs weights that lie `pitch` apart, less `offset`, and returns the sum of what it packed if they are integers.
template <class Packed, class Source>
int64_t PackedWeights::pack_channel(size_t slot, const Source* weights, size_t pitch, int32_t offset) {
  const size_t depth = kernel_.depth, step = depth * lanes_, length = run_length_;
  Packed* lane = reinterpret_cast<Packed*>(panels_.data()) + slot / lanes_ * panel_pitch_ + slot % lanes_ * depth;
  int64_t sum = 0;
  for (size_t run = 0, source = 0; run < runs_; ++run) {
    for (size_t i = 0; i < length; i += depth, lane += step) {
      for (size_t j = 0; j < depth && i + j < length; ++j, source += pitch) {
        if constexpr (std::is_integral_v<Source>) {
          lane[j] = static_cast<Packed>(weights[source] - offset);
          sum += weights[source] - offset;
        } else {
          lane[j] = weights[source];
        }
      }
    }
  }
  return sum;
}

// Kernels multiply staged inputs as they are; the input's zero point is folded into the bias.
template <class Packed, class Source>
void PackedWeights::pack_quantized(const Source* weights, const int32_t* bias) {
  const Requantization& q = spec_.requantization;
  const int64_t staged_zero =
      q.input_zero_point - signed_offset(spec_.element) + (kernel_.input == Operand::int8 ? 0 : 128);
  const int64_t unsubtracted = unsubtracted_zero_point_ * static_cast<int64_t>(spec_.depth());
  for (size_t channel = 0; channel < spec_.output_channels; ++channel) {
    const size_t slot = slot_of(channel);
    const int64_t sum = pack_channel<Packed>(slot, weights + spec_.weight_index(channel, 0), spec_.weight_index(0, 1),
                                             q.weight_zero_point - unsubtracted_zero_point_);
    const int64_t folded = (bias ? bias[channel] : 0) - staged_zero * (sum - unsubtracted);
    reinterpret_cast<int32_t*>(bias_.data())[slot] = static_cast<int32_t>(folded);
  }
}

void PackedWeights::pack(const void* weights, const void* bias) {
  if (spec_.element == Element::float32) {
    for (size_t channel = 0; channel < spec_.output_channels; ++channel) {
      const float* first = static_cast<const float*>(weights) + spec_.weight_index(channel, 0);
      pack_channel<float>(slot_of(channel), first, spec_.weight_index(0, 1), 0);
      reinterpret_cast<float*>(bias_.data())[slot_of(channel)] = bias ? static_cast<const float*>(bias)[channel] : 0;
    }
    return;
  }
  const auto pack_from = [&](const auto* source) {
    const auto* sums = static_cast<const int32_t*>(bias);
    if (kernel_.weight == Operand::float32) return pack_quantized<float>(source, sums);
    if (kernel_.weight == Operand::int16) return pack_quantized<int16_t>(source, sums);
    return pack_quantized<int8_t>(source, sums);
  };
  if (spec_.element == Element::int8) return pack_from(static_cast<const int8_t*>(weights));
  pack_from(static_cast<const uint8_t*>(weights));
}

void PackedWeights::describe(size_t slice, size_t panel, ConvolutionJob& job) const {
  const size_t slot = slice * slice_slots_ + panel * lanes_, panel_bytes = panel_pitch_ * size_of(kernel_.weight);
  job.panels = panels_.data() + slot / lanes_ * panel_bytes;
  job.panel_pitch = panel_pitch_;
  job.zero_point_panel = unsubtracted_zero_point_ != 0 ? panels_.data() + slots_ / lanes_ * panel_bytes : nullptr;
  job.bias = bias_.data() + slot * sizeof(int32_t);
  job.clamp = spec_.clamp;
  if (spec_.element == Element::float32) return;

  const int32_t offset = signed_offset(spec_.element);
  job.clamp = {spec_.clamp.min - offset, spec_.clamp.max - offset};
  job.requantize = {.scaling = scaling_,
                    .rounding = spec_.requantization.rounding,
                    .mantissas = mantissas_.empty() ? nullptr : &mantissas_[slot],
                    .shifts = shifts_.empty() ? nullptr : &shifts_[slot],
                    .scales = scales_.empty() ? nullptr : &scales_[slot],
                    .zero_point = spec_.requantization.output_zero_point - offset,
                    .flip = static_cast<uint8_t>(offset)};
}

}  // namespace opfit::kernels

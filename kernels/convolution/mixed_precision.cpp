#include "kernels/convolution/mixed_precision.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace opfit::kernels {
namespace {

class MixedPrecisionConvolution : public Convolution {
 public:
  void run(const void* input, void* output, ThreadPool& pool) const final { run_with(input, output, pool, {}); }
  size_t scratch_bytes() const override { return inner_.kernel->scratch_bytes(); }
  std::string_view name() const override { return inner_.kernel->name(); }

 protected:
  explicit MixedPrecisionConvolution(ByteConvolution inner)
      : inner_(std::move(inner)),
        bytes_(inner_.batch * inner_.inputs),
        sums_(inner_.batch * inner_.outputs),
        unit_sums_(inner_.outputs) {}

  void set_byte_weights(const void* weights) {
    inner_.kernel->set_weights(weights, nullptr);
    knows_unit_sums_ = false;
  }

  // An offset in the input adds a multiple of these to the sums. Padding makes them differ from pixel to pixel.
  void update_unit_sums(ThreadPool& pool) const {
    if (knows_unit_sums_) return;
    std::ranges::fill(bytes_, 1);
    inner_.kernel->run(bytes_.data(), sums_.data(), pool);
    std::copy_n(sums_.begin(), unit_sums_.size(), unit_sums_.begin());
    knows_unit_sums_ = true;
  }

  // Calls f(image, a pixel's first element in the output, the same in its image) for all pixels.
  template <class F>
  void for_pixels(ThreadPool& pool, const Epilogue& epilogue, const F& f) const {
    const size_t pixels = inner_.outputs / inner_.channels;
    pool.run_ranges(inner_.batch * pixels, inner_.channels / 2, [&](size_t begin, size_t end, int) {
      constexpr size_t cached_results = 4096;
      for (size_t i = begin, image = begin / pixels, pixel = begin % pixels; i < end;) {
        f(image, i * inner_.channels, pixel * inner_.channels);
        if (++pixel == pixels) pixel = 0;
        if (pixel == 0) ++image;
        const size_t results = (++i - begin) * inner_.channels;
        if (epilogue.run && (results >= cached_results || i == end))
          epilogue.run(std::exchange(begin, i) * inner_.channels, results);
      }
    });
  }

  ByteConvolution inner_;
  mutable AlignedVector<int8_t> bytes_;
  mutable AlignedVector<int32_t> sums_;
  mutable AlignedVector<int32_t> unit_sums_;  // The sums for an image of ones.
  mutable bool knows_unit_sums_ = false;
};

class DynamicRangeConvolution final : public MixedPrecisionConvolution {
 public:
  DynamicRangeConvolution(ByteConvolution inner, DynamicRange range)
      : MixedPrecisionConvolution(std::move(inner)),
        range_(std::move(range)),
        weight_scales_(range_.weight_scales.begin(), range_.weight_scales.end()),
        bias_(inner_.channels),
        scales_(inner_.batch) {}

  void set_weights(const void* weights, const void* bias) override {
    set_byte_weights(weights);
    for (size_t i = 0; i < bias_.size(); ++i) bias_[i] = bias ? static_cast<const float*>(bias)[i] : 0;
  }

  void run_with(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) const override {
    if (range_.asymmetric) update_unit_sums(pool);
    const size_t count = inner_.inputs;
    pool.run_ranges(inner_.batch, count / 2, [&](size_t begin, size_t end, int) {
      quantize_dynamically({static_cast<const float*>(input) + begin * count, (end - begin) * count}, range_.asymmetric,
                           inner_.vector, bytes_.data() + begin * count,
                           std::span(scales_).subspan(begin, end - begin));
    });
    auto* const sums = inner_.vector ? static_cast<int32_t*>(output) : sums_.data();  // Vectors are rescaled in place.
    inner_.kernel->run(bytes_.data(), sums, pool);
    for_pixels(pool, epilogue, [&](size_t image, size_t first, size_t first_in_image) {
      dequantize(sums + first, &unit_sums_[first_in_image], scales_[image], static_cast<float*>(output) + first);
    });
  }

 private:
  void dequantize(const int32_t* sums, const int32_t* unit_sums, DynamicQuantization q, float* results) const {
    const Clamp clamp = range_.clamp;
    const float early = range_.scales_in_turn ? 1 : q.scale, late = range_.scales_in_turn ? q.scale : 1;
    if (inner_.vector)
      return inner_.vector->rescale_sums({sums, unit_sums, weight_scales_.data(), bias_.data(), results,
                                          inner_.channels, q.zero_point, early, late, clamp});
    for (size_t i = 0; i < inner_.channels; ++i) {
      const auto sum = static_cast<int32_t>(sums[i] - static_cast<uint32_t>(q.zero_point) * unit_sums[i]);
      const float value = static_cast<float>(sum) * (weight_scales_[i] * early) * late + bias_[i];
      results[i] = std::min(std::max(value, clamp.min), clamp.max);
    }
  }

  DynamicRange range_;
  AlignedVector<float> weight_scales_;
  AlignedVector<float> bias_;
  mutable std::vector<DynamicQuantization> scales_;
};

// An input is 256 * high + low + 128, where the two signed bytes are convolved separately.
class Int16Convolution final : public MixedPrecisionConvolution {
 public:
  Int16Convolution(ByteConvolution inner, const Requantization& q, Clamp clamp, SumWidth width)
      : MixedPrecisionConvolution(std::move(inner)),
        q_(q),
        clamp_(clamp),
        width_(width),
        bias_(inner_.channels),
        high_sums_(sums_.size()) {
    for (size_t i = 0; i < inner_.channels; ++i) multipliers_.push_back(Multiplier::of(q.scale(i)));
  }

  void set_weights(const void* weights, const void* bias) override {
    set_byte_weights(weights);
    if (!bias) {
      std::ranges::fill(bias_, 0);
    } else if (width_ == SumWidth::int32) {
      std::copy_n(static_cast<const int32_t*>(bias), bias_.size(), bias_.begin());
    } else {
      std::copy_n(static_cast<const int64_t*>(bias), bias_.size(), bias_.begin());
    }
  }

  void run_with(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) const override {
    update_unit_sums(pool);
    const auto* values = static_cast<const int16_t*>(input);
    const auto convolve = [&](AlignedVector<int32_t>& sums, const auto& byte_of) {
      std::transform(values, values + bytes_.size(), bytes_.begin(), byte_of);
      inner_.kernel->run(bytes_.data(), sums.data(), pool);
    };
    convolve(high_sums_, [](int16_t value) { return static_cast<int8_t>(value >> 8); });
    convolve(sums_, [](int16_t value) { return static_cast<int8_t>((value & 255) - 128); });
    const int64_t offset = 128 - q_.input_zero_point;
    for_pixels(pool, epilogue, [&](size_t, size_t first, size_t first_in_image) {
      for (size_t i = 0; i < inner_.channels; ++i) {
        const int64_t sum =
            int64_t{256} * high_sums_[first + i] + sums_[first + i] + offset * unit_sums_[first_in_image + i];
        static_cast<int16_t*>(output)[first + i] = finish(static_cast<int64_t>(sum + bias_[i]), i);
      }
    });
  }

 private:
  double scaled(int64_t sum, size_t channel) const {
    if (width_ == SumWidth::int32) sum = static_cast<int32_t>(sum);
    if (q_.in_floating_point) return std::round(static_cast<double>(sum) * q_.scale(channel));
    if (width_ == SumWidth::int32) return rescale(static_cast<int32_t>(sum), multipliers_[channel], q_.rounding);
    return rescale(sum, multipliers_[channel]);
  }

  int16_t finish(int64_t sum, size_t channel) const {
    return static_cast<int16_t>(
        std::clamp<double>(scaled(sum, channel) + q_.output_zero_point, clamp_.min, clamp_.max));
  }

  Requantization q_;
  Clamp clamp_;
  SumWidth width_;
  std::vector<uint64_t> bias_;  // Unsigned, to wrap.
  std::vector<Multiplier> multipliers_;
  mutable AlignedVector<int32_t> high_sums_;
};

}  // namespace

// A scale is a long chain of divisions, so several rows' are found before any is needed.
void quantize_dynamically(std::span<const float> reals, bool asymmetric, const ConvolutionKernels* vector,
                          int8_t* bytes, std::span<DynamicQuantization> scales) {
  constexpr size_t cached_floats = 4096;
  const size_t length = reals.size() / scales.size(), at_once = cached_floats / (length + 1) + 1;
  const size_t whole = vector ? length - length % (sizeof(int32_t) * vector->lanes) : 0;
  for (size_t first = 0; first < scales.size(); first += at_once) {
    const size_t end = std::min(first + at_once, scales.size());
    for (size_t row = first; row < end; ++row) {
      const std::span<const float> values = reals.subspan(row * length, length);
      const FloatRange range = vector ? vector->find_range(values.data(), length) : FloatRange{};
      scales[row] = vector ? DynamicQuantization::of_range(range.least, range.most, asymmetric)
                           : DynamicQuantization::of(values, asymmetric);
    }
    for (size_t row = first, at = first * length; row < end; ++row, at += length) {
      const DynamicQuantization& q = scales[row];
      if (vector) vector->round_to_bytes({reals.data() + at, bytes + at, whole, q.inverse, q.zero_point, q.min_byte});
      q.quantize(reals.subspan(at + whole, length - whole),
                 [rest = bytes + at + whole](size_t i, int8_t byte) { rest[i] = byte; });
    }
  }
}

std::unique_ptr<Convolution> make_dynamic_range_convolution(ByteConvolution bytes, DynamicRange range) {
  return std::make_unique<DynamicRangeConvolution>(std::move(bytes), std::move(range));
}

std::unique_ptr<Convolution> make_int16_convolution(ByteConvolution bytes, const Requantization& requantization,
                                                    Clamp clamp, SumWidth width) {
  return std::make_unique<Int16Convolution>(std::move(bytes), requantization, clamp, width);
}

}  // namespace opfit::kernels

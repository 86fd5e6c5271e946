#include "quantize/moments.hpp"

#include <cmath>

#include "kernels/convolution/convolution.hpp"
#include "ops/window.hpp"

namespace opfit::quantizer {
namespace {

constexpr size_t chunk_rows = 248;  // not a power of two, which would crowd the cache's sets

// Where each output position of a layer reads its input.
class Patches {
 public:
  Patches(const Node& layer, const Shape& input) : is_transposed_(layer.op == Op::TRANSPOSE_CONV) {
    const Shape& filter = layer.input(In::weights)->shape();
    channels = layer.op == Op::FULLY_CONNECTED ? filter[1] : input[3];
    if (layer.op == Op::FULLY_CONNECTED) {
      window_.rows = window_.columns = {.input = 1, .output = 1};
      images_ = input.elements() / filter[1];
    } else {
      window_ = ops::Window::of(is_transposed_ ? layer.output()->shape() : input, layer.options, filter[1], filter[2]);
      images_ = input[0];
    }
  }

  size_t count() const { return images_ * results(window_.rows) * results(window_.columns); }
  size_t taps() const { return window_.cells(); }

  // The first element of the pixel under a tap; negative in the padding.
  Dim offset(Dim position, Dim tap) const {
    const auto& [rows, columns] = window_;
    const Dim y = source(rows, position / results(columns) % results(rows), tap / columns.size);
    const Dim x = source(columns, position % results(columns), tap % columns.size);
    const Dim image = position / results(columns) / results(rows);
    return y < 0 || x < 0 ? -1 : ((image * sources(rows) + y) * sources(columns) + x) * channels;
  }

  Dim channels = 0;

 private:
  Dim results(const ops::WindowAxis& axis) const { return is_transposed_ ? axis.input : axis.output; }
  Dim sources(const ops::WindowAxis& axis) const { return is_transposed_ ? axis.output : axis.input; }
  Dim source(const ops::WindowAxis& axis, Dim position, Dim tap) const {
    const Dim spread = position + axis.pad_before - tap;
    const Dim found = !is_transposed_             ? axis.start(position) + tap * axis.dilation
                      : spread % axis.stride == 0 ? spread / axis.stride
                                                  : -1;
    return found < sources(axis) ? found : -1;
  }

  bool is_transposed_;
  ops::Window window_;
  Dim images_ = 0;
};

std::unique_ptr<kernels::Convolution> matrix_product(size_t rows, size_t depth, size_t columns,
                                                     kernels::WeightOrder order, kernels::Isa isa) {
  return make_convolution({.window = {.batch = rows},
                           .input_channels = depth,
                           .output_channels = columns,
                           .order = order,
                           .clamp = {-INFINITY, INFINITY}},
                          kernels::convolution_kernels(isa));
}

// Takes patches one at a time, and adds them to the moments in chunks.
class MomentCollector {
 public:
  MomentCollector(const LayerWeights& weights, const Patches& patches, const ops::RunSettings& settings)
      : weights_(weights),
        taps_(patches.taps()),
        in_group_(weights.depth / taps_),
        groups_(patches.channels / in_group_, {weights.depth, weights.channels / (patches.channels / in_group_)}),
        threads_(settings.threads),
        seen_(chunk_rows * taps_ * patches.channels),
        missed_(seen_.size()) {
    const Moments& first = groups_.front();
    using enum kernels::WeightOrder;
    errors_ = matrix_product(first.outputs, first.inputs, chunk_rows, outputs_last, settings.isa);
    products_ = matrix_product(first.inputs + 1, chunk_rows, first.width(), outputs_first, settings.isa);
    features_.resize(first.width() * chunk_rows);
    differences_.resize(first.inputs * chunk_rows);
    chunk_sums_.resize((first.inputs + 1) * first.width());
    for (Moments& group : groups_) group.sums.resize(chunk_sums_.size());
  }

  template <class Stored>
  void add(const InputPair& input, const Patches& patches, Dim position) {
    const auto* exact = reinterpret_cast<const float*>(input.exact.data.data());
    const auto* stored = reinterpret_cast<const Stored*>(input.quantized.data.data());
    const float scale = std::is_same_v<Stored, float> ? 1 : input.quantized.type.quant.scale();
    const auto zero = static_cast<float>(input.quantized.type.quant.zero_point());
    for (size_t tap = 0; tap < taps_; ++tap) {
      const Dim from = patches.offset(position, static_cast<Dim>(tap));
      float *seen = &seen_[(rows_ * taps_ + tap) * patches.channels], *missed = &missed_[seen - seen_.data()];
      for (Dim i = 0; i < patches.channels; ++i) {
        seen[i] = from < 0 ? 0 : scale * (static_cast<float>(stored[from + i]) - zero);
        missed[i] = from < 0 ? 0 : exact[from + i] - seen[i];
      }
    }
    if (++rows_ == chunk_rows) flush();
  }

  std::vector<Moments> finish() {
    if (rows_ > 0) flush();
    return std::move(groups_);
  }

 private:
  void flush() {
    if (rows_ < chunk_rows)
      for (std::vector<float>* matrix : {&features_, &differences_}) std::ranges::fill(*matrix, 0);
    for (size_t group = 0; group < groups_.size(); ++group) add_to_group(group);
    rows_ = 0;
  }

  void add_to_group(size_t group) {
    Moments& moments = groups_[group];
    const size_t channels = in_group_ * groups_.size();
    for (size_t input = 0; input < moments.inputs; ++input) {
      const size_t column = input / in_group_ * channels + group * in_group_ + input % in_group_;
      for (size_t row = 0; row < rows_; ++row) {
        features_[input * chunk_rows + row] = seen_[row * taps_ * channels + column];
        differences_[input * chunk_rows + row] = missed_[row * taps_ * channels + column];
      }
    }
    std::fill_n(&features_[moments.inputs * chunk_rows], rows_, 1.0F);
    errors_->set_weights(differences_.data(), nullptr);
    errors_->run(weights_.row(group * moments.outputs).data(), &features_[moments.error_of(0) * chunk_rows], threads_);
    products_->set_weights(features_.data(), nullptr);
    products_->run(features_.data(), chunk_sums_.data(), threads_);
    for (size_t i = 0; i < chunk_sums_.size(); ++i) moments.sums[i] += chunk_sums_[i];
  }

  const LayerWeights& weights_;
  size_t taps_;
  size_t in_group_;
  std::vector<Moments> groups_;
  kernels::ThreadPool threads_;
  std::vector<float> seen_;    // [row][tap][channel]: what the quantised layer reads
  std::vector<float> missed_;  // the float layer's input minus the quantised one's
  size_t rows_ = 0;
  std::vector<float> features_;     // [x, 1, r][row], for one group
  std::vector<float> differences_;  // [x][row]
  std::vector<float> chunk_sums_;
  std::unique_ptr<kernels::Convolution> errors_;
  std::unique_ptr<kernels::Convolution> products_;
};

}  // namespace

std::vector<Moments> measure_moments(const Node& layer, const LayerWeights& weights,
                                     const std::vector<InputPair>& inputs, const ops::RunSettings& settings) {
  const size_t wanted = std::clamp<size_t>(256 * weights.depth, 8192, 32768) / inputs.size() + 1;
  MomentCollector collector(weights, Patches(layer, inputs.front().exact.type.shape), settings);
  uint64_t random = 0;
  for (const InputPair& input : inputs) {
    const Patches patches(layer, input.exact.type.shape);
    const size_t taken = std::min(wanted, patches.count());
    // Stratified sampling: one random position from each of `taken` equal intervals.
    for (size_t i = 0; i < taken && input.exact.type.shape == input.quantized.type.shape; ++i) {
      const size_t first = i * patches.count() / taken, last = (i + 1) * patches.count() / taken;
      random = random * 6364136223846793005U + 1442695040888963407U;
      dispatch<int8_t, int16_t, float>(input.quantized.type.dtype, [&]<class T>(T) {
        collector.add<T>(input, patches, static_cast<Dim>(first + (random >> 32) % (last - first)));
      });
    }
  }
  return collector.finish();
}

}  // namespace opfit::quantizer

#include "evaluate/sample_inputs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <set>

#include "evaluate/lookup_tables.hpp"
#include "ops/activation.hpp"

namespace opfit {
namespace {

// Enough for a 4K image. A damaged size in the billions is then refused, instead of being verified for minutes.
constexpr Dim max_sample_elements = Dim{1} << 25;

class Sampler {
 public:
  explicit Sampler(const SampleRequest& request)
      : sample_(request.kind),
        ids_(request.ids),
        engine_(static_cast<uint64_t>(request.kind) + 1 + 64 * request.seed) {}

  Array draw(const Tensor& input, const Type& type, std::optional<Dim> bound) {
    if (type.shape.elements() > max_sample_elements)
      fail("input ", in_quotes(input.name), " is ", type, ", over the limit of ", max_sample_elements,
           " elements for generated inputs; give real ones with --input");
    std::vector<std::byte> data(type.byte_size());
    const DType stored = type.dtype == DType::COMPLEX64 ? DType::FLOAT32 : type.dtype;
    const size_t count = data.size() / element_size(stored);
    const bool is_signal = !bound && (is_float(stored) || (is_integer(stored) && bit_width(stored) <= 16));
    if (is_signal && sample_ >= Sample::smooth && type.dtype != DType::COMPLEX64) {
      const auto [centre, amplitude] = signal_range(type);
      const std::vector<float> signal = smooth_signal(type.shape);
      for (size_t i = 0; i < count; ++i) store_real(stored, data.data(), i, centre + amplitude * signal[i]);
    } else if (bound && !ids_.empty()) {
      for (size_t i = 0; i < count; ++i)
        store_integer(stored, data.data(), i, ids_[i % ids_.size()] % std::max<Dim>(*bound, 1));
    } else if (bound || !is_float(stored)) {
      const ops::Bounds<int64_t> range =
          bound ? ops::Bounds<int64_t>{0, std::max<Dim>(*bound - 1, 0)} : integer_range(type);
      for (size_t i = 0; i < count; ++i) store_integer(stored, data.data(), i, integer(range));
    } else {
      for (size_t i = 0; i < count; ++i) store_real(stored, data.data(), i, real());
    }
    return {type, Bytes::of(std::move(data))};
  }

 private:
  // The engine's output is the same everywhere; the standard distributions' is not.
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(engine_() % (most - least + 1)); }
  double unit() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  // The centre and the amplitude, in stored values.
  std::pair<double, double> signal_range(const Type& type) const {
    if (is_float(type.dtype)) {
      if (sample_ == Sample::pixels) return {127.5, 127.5};
      if (sample_ == Sample::unit) return {0.5, 0.5};
      return {0, sample_ == Sample::faint ? 0.03 : sample_ == Sample::strong ? 16 : 1};
    }
    const auto [least, most] = ops::range_of(type.dtype);
    const double half = static_cast<double>(most - least) / 2;
    const auto zero = static_cast<double>(type.quant.zero_point());
    if (sample_ == Sample::faint) return {zero, half / 8};
    if (sample_ == Sample::unit) return {zero, half / 2};
    return {static_cast<double>(least) + half, sample_ == Sample::strong ? 3 * half : half};
  }

  // Values along one axis: a wave, a wave's edges, or one raised stretch. Short axes are channels, which go together.
  std::vector<float> profile(Dim length, double cycles) {
    const int64_t form = between(0, 2);
    const double phase = unit(), frequency = cycles * unit();
    std::vector<float> values(length);
    for (Dim i = 0; i < length; ++i) {
      const double position = static_cast<double>(i) / static_cast<double>(length);
      const double wave = 4 * std::fabs(std::fmod(phase + frequency * position, 1.0) - 0.5) - 1;
      const double bump = std::fabs(position - phase) < 0.6 / std::sqrt(cycles) ? 1.5 : 0;
      values[i] = static_cast<float>(length == 1   ? 1
                                     : length <= 4 ? 0.3 + unit()
                                     : form == 0   ? wave
                                     : form == 1   ? std::copysign(0.7, wave)
                                                   : bump);
    }
    return values;
  }

  // A sum of layers from coarse to fine, each the product of a profile for every axis, with a little noise.
  std::vector<float> smooth_signal(const Shape& shape) {
    constexpr int layers = 10;
    std::vector<float> signal(shape.elements()), layer, wider;
    for (int i = 0; i < layers && !signal.empty(); ++i) {
      layer.assign(1, static_cast<float>((2 * unit() - 1) / (1 + 0.15 * i)));
      for (const Dim length : shape) {
        const std::vector<float> along = profile(length, 1 + i * i / 2.0);
        wider.clear();
        for (const float outer : layer)
          for (const float inner : along) wider.push_back(outer * inner);
        layer.swap(wider);
      }
      std::ranges::transform(signal, layer, signal.begin(), std::plus());
    }
    const double noise = 0.02 + 0.3 * unit() * unit();
    for (float& value : signal)
      value = static_cast<float>(std::clamp(value * 0.7, -1.0, 1.0) * (1 - noise) + noise * (2 * unit() - 1));
    return signal;
  }

  // Wide integers are mostly positions and lengths, and overflow is not what a model is for.
  ops::Bounds<int64_t> integer_range(const Type& type) const {
    if (type.dtype == DType::BOOL) return {0, 1};
    const bool is_wide = bit_width(type.dtype) > 16;
    const ops::Bounds<int64_t> whole = is_wide ? ops::Bounds<int64_t>{0, 15} : ops::range_of(type.dtype);
    if (sample_ != Sample::negative) return whole;
    if (is_wide)
      return type.dtype == DType::INT32 || type.dtype == DType::INT64 ? ops::Bounds<int64_t>{-16, -1} : whole;
    return {whole.min, std::max(whole.min + 1, whole.clamp(type.quant.zero_point()) - 1)};
  }

  int64_t integer(ops::Bounds<int64_t> range) {
    if (sample_ == Sample::mild) return range.clamp(0);
    if (sample_ == Sample::ties) return range.clamp(range.min + between(0, 2));
    if (sample_ == Sample::extremes || sample_ == Sample::large) return between(0, 1) == 0 ? range.min : range.max;
    return between(range.min, range.max);
  }

  double real() {
    if (sample_ == Sample::random || sample_ >= Sample::smooth) return 2 * unit() - 1;
    if (sample_ == Sample::negative) return -0.01 - unit();
    if (sample_ == Sample::mild) return 0.01 + unit();
    if (sample_ == Sample::ties) return 0.5 * static_cast<double>(between(-1, 1));
    const double huge = sample_ == Sample::extremes ? 1e30 : 1e3;
    const std::array sizes{0.0, 1 / huge, huge, huge};
    const double size = sizes[between(0, 3)];
    return between(0, 1) == 0 ? -size : size;
  }

  Sample sample_;
  std::span<const int64_t> ids_;
  std::mt19937_64 engine_;
};

}  // namespace

void append_text(std::string& text, Sample sample) {
  constexpr std::array<std::string_view, 12> names{"random", "negative", "ties", "extremes", "large",  "mild",
                                                   "smooth", "pixels",   "unit", "faint",    "strong", "ids"};
  text += names.at(static_cast<size_t>(sample));
}

// A dynamic side of an image is stored as 1, which most networks cannot take.
Shape stretched_shape(const Tensor& input, Stretch stretch) {
  Shape shape = input.shape();
  for (int axis = 0; axis < input.rank() && stretch != Stretch::none; ++axis) {
    if (!input.is_dynamic(axis)) continue;
    if (shape[axis] == 1) shape[axis] = axis == 0 ? 2 : 32;
    if (shape[axis] % 2 != (stretch == Stretch::odd ? 1 : 0)) ++shape[axis];
  }
  return shape;
}

std::vector<Array> sample_inputs(const Model& model, const Graph& graph, const SampleRequest& request) {
  Sampler sampler(request);
  std::vector<Array> arrays;
  const std::vector<std::optional<Dim>> bounds = index_bounds(model, graph);
  for (const Tensor* input : graph.inputs())
    arrays.push_back(
        sampler.draw(*input, input->type.with_shape(stretched_shape(*input, request.stretch)), bounds[arrays.size()]));
  return arrays;
}

}  // namespace opfit

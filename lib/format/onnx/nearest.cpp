// The mapping of RESIZE_NEAREST_NEIGHBOR. LiteRT rounds positions in float32, and ONNX's Resize does so in another
// order, so Resize serves only where both simply repeat each pixel.
#include "format/onnx/nearest.hpp"

#include <cmath>

#include "format/onnx/sizes.hpp"

namespace opfit::onnx {
namespace {

Integers nearest_sources(Dim from, Dim to, const Options& options) {
  constexpr Dim max_size = 1 << 24;
  require(from > 0 && to > 0 && to <= max_size, "it resizes ", from, " pixels to ", to);
  const bool aligns = options[opt::align_corners];
  const Dim corner = aligns && to > 1 ? 1 : 0;
  const float half = options[opt::half_pixel_centers] ? 0.5F : 0.0F;
  const float step = static_cast<float>(from - corner) / static_cast<float>(to - corner);
  Integers sources;
  for (Dim i = 0; i < to; ++i) {
    const float position = (static_cast<float>(i) + half) * step;
    sources.push_back(std::min(static_cast<Dim>(aligns ? std::round(position) : position), from - 1));
  }
  return sources;
}

// The same steps, for sizes that are computed. Cast truncates.
Value nearest_sources(Writer& w, const Value& from, const Value& to, const Options& options) {
  const bool aligns = options[opt::align_corners];
  const auto real = [&](const Value& x) { return w.cast(x, DType::FLOAT32); };
  const auto whole = [&](const Value& x) { return w.cast(x, DType::INT64); };
  const Value one = w.integers({1}), corner = aligns ? whole(w.op("Greater", {to, one})) : "";
  const auto span = [&](const Value& size) { return real(aligns ? w.op("Sub", {size, corner}) : size); };
  Value centres = real(w.op("Range", {w.scalar(0, DType::INT64), w.reshape(to, {}), w.scalar(1, DType::INT64)}));
  if (options[opt::half_pixel_centers]) centres = w.op("Add", {centres, w.scalar(0.5)});
  const Value positions = w.op("Mul", {centres, w.op("Div", {span(from), span(to)})});
  Value sources = whole(positions);
  if (aligns) sources = w.op("Sub", {whole(w.op("Mul", {positions, w.scalar(2)})), sources});  // rounds halves up
  return w.extreme("Min", sources, w.op("Sub", {from, one}), DType::INT64);
}

}  // namespace

bool repeats_pixels(const Site& s, const Shape& image) {
  const KnownSizes sizes = known_sizes(s.input(In::size));
  if (sizes.size() != 2 || s.options()[opt::align_corners]) return false;
  for (const int axis : {0, 1}) {
    const Dim from = image[axis + 1], to = sizes[axis].value_or(dynamic_dim);
    if (from <= 0 || to <= 0 || to % from != 0) return false;
    const Integers sources = nearest_sources(from, to, s.options());
    // Resize divides by the factor, which is exact, and then rounds as LiteRT would without its error.
    for (Dim i = 0; i < to; ++i)
      if (sources[i] != i / (to / from)) return false;
  }
  return true;
}

// Columns go first, while there are fewest rows.
Value nearest_by_gather(const Site& s, Value x, const Shape& image) {
  Writer& w = s.w;
  // ONNX Runtime moves an NPU's transposes through the Gathers, and leaves them without a scale.
  require(w.is_for_any_reader() || !s.input()->type.is_quantized() || !w.quantizes(s.input()->dtype()),
          "quantised values must be enlarged by a whole factor");
  const KnownSizes sizes = known_sizes(s.input(In::size));
  for (const int axis : {1, 0}) {
    const Dim from = image[axis + 1], to = sizes.size() == 2 ? sizes[axis].value_or(dynamic_dim) : dynamic_dim;
    const Value sources = from != dynamic_dim && to != dynamic_dim
                              ? w.integers(nearest_sources(from, to, s.options()))
                              : nearest_sources(w, size_along(w, x, axis + 2),
                                                w.slice(s.int64s(In::size), 0, axis, axis + 1), s.options());
    x = w.op("Gather", {axis == 0 ? w.requantized(s.node.output(), x) : x, sources}, {{"axis", axis + 2}});
  }
  return x;
}

}  // namespace opfit::onnx

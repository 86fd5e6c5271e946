// Fourier transforms, as the matrix products that every backend has, and the windows and filter banks around them.

#include <cmath>
#include <complex>
#include <numbers>

#include "import/operators/interpolation.hpp"
#include "import/operators/windows.hpp"

namespace opfit::importer {
namespace {

// A transform whose matrix would have more elements is split into shorter ones, if its length has factors.
constexpr Dim max_fourier_matrix = Dim{1} << 21;
constexpr Dim max_fourier_length = Dim{1} << 22;

// A signal is [..., samples, parts], where the parts are real, or real and imaginary.
struct Fourier {
  Dim length = 1;
  Dim bins = length;  // the first results, which are all that is kept
  Dim parts = 2;      // of the result
  bool is_inverse = false;

  std::complex<double> root(Dim power) const {
    const double turns = static_cast<double>(power) / static_cast<double>(length);
    return std::polar(1.0, (is_inverse ? 2 : -2) * std::numbers::pi * turns);
  }
};

Dim checked_fourier_length(Dim length) {
  require(length >= 1 && length <= max_fourier_length, "it has a length of ", length, ", expected 1 to ",
          max_fourier_length);
  return length;
}

void require_signal(const Value& x) {
  require(x.rank() >= 2 && (x.dim(-1) == 1 || x.dim(-1) == 2), "the last axis of its input is not 1 or 2 long");
}

// [bins * parts of the result, samples * parts]
Value fourier_matrix(const Fourier& f, Dim samples, Dim parts) {
  const Shape shape{f.bins * f.parts, samples * parts};
  require(shape.elements() <= largest_new_constant, "its length has the prime factor ", f.length,
          ", which is too large");
  std::vector<std::complex<float>> roots;
  for (Dim i = 0; i < f.length; ++i) roots.emplace_back(f.root(i));
  std::vector<float> matrix;
  matrix.reserve(shape.elements());
  for (Dim row = 0; row < shape[0]; ++row)
    for (Dim i = 0; i < samples; ++i) {
      const std::complex<float> root = roots[row / f.parts * i % f.length];
      const bool is_real = row % f.parts == 0;
      matrix.push_back(is_real ? root.real() : root.imag());
      if (parts == 2) matrix.push_back(is_real ? -root.imag() : root.real());
    }
  return constant(Array::of(shape, std::move(matrix)));
}

// The factor to split off, or 1 for a single matrix.
Dim fourier_factor(const Fourier& f, Dim samples, Dim parts) {
  if (f.bins * f.parts * samples * parts <= max_fourier_matrix) return 1;
  auto factor = static_cast<Dim>(std::sqrt(f.length));
  while (f.length % factor != 0) --factor;
  return factor;
}

// Multiplies z[..., i, k, :] by the root's power i * k.
Value twiddled(const Value& z, const Fourier& f) {
  const Shape shape{z.dim(1), z.dim(2), 2};
  std::vector<double> cosines, sines;
  for (Dim i = 0; i < f.length; ++i) {
    const std::complex<double> root = f.root(i / shape[1] * (i % shape[1]));
    cosines.insert(cosines.end(), 2, root.real());
    sines.insert(sines.end(), {-root.imag(), root.imag()});
  }
  return z * floats(cosines, shape) + concat({slice(z, 3, 1, 2), slice(z, 3, 0, 1)}, 3) * floats(sines, shape);
}

// Of [rows, samples, parts], with zeros for the samples that are missing. It does not divide by the length.
Value fourier_of_rows(const Value& x, const Fourier& f) {
  const Dim samples = x.dim(1), parts = x.dim(2), a = fourier_factor(f, samples, parts), b = f.length / a;
  if (a == 1)
    return reshape(dense(reshape(x, {-1, samples * parts}), fourier_matrix(f, samples, parts)), {-1, f.bins, f.parts});
  // Cooley and Tukey: the samples form a matrix of a by b, whose columns are transformed and then its rows.
  const Value grid = reshape(pad(x, {0, 0, 0}, {0, f.length - samples, 0}), {-1, a, b, parts});
  const Value columns = fourier_of_rows(reshape(move_axis(grid, 1, 2), {-1, a, parts}), {a, a, 2, f.is_inverse});
  const Value turned = move_axis(twiddled(reshape(columns, {-1, b, a, 2}), f), 1, 2);
  const Value rows = fourier_of_rows(reshape(turned, {-1, b, 2}), {b, b, f.parts, f.is_inverse});
  return slice(reshape(move_axis(reshape(rows, {-1, a, b, f.parts}), 1, 2), {-1, f.length, f.parts}), 1, 0, f.bins);
}

Value fourier(const Value& x, const Fourier& f) {
  Sizes sizes = x.sizes();
  std::tie(sizes.end()[-2], sizes.back()) = std::pair(f.bins, f.parts);
  return reshape(fourier_of_rows(reshape(x, {-1, x.dim(-2), x.dim(-1)}), f), sizes);
}

// A fixed number of samples, at most `limit`.
Value first_samples(const Value& x, Dim limit) {
  if (!x.is_dynamic(-2)) return slice(x, -2, 0, limit);
  Sizes sizes = x.sizes();
  sizes.end()[-2] = limit;
  return reshape(slice(pad(x, Integers(x.rank()), Shape(x.rank()).with(x.rank() - 2, limit)), -2, 0, limit), sizes);
}

Value as_output_type(const OnnxNode& node, const Value& x) {
  return cast(x, computed_type(onnx::dtype_of_code(node.integer("output_datatype", 1))));
}

// The sum of terms[k] * cos(k * phase), for a phase that goes round once.
Value cosine_window(const OnnxNode& node, const std::vector<double>& terms) {
  const Size size = node.input().as_sizes().at(0);
  const Value period = as_real(node.flag("periodic", true) ? size : size - 1);
  const Value phase = cast(iota(size), DType::FLOAT32) * (2 * std::numbers::pi / period);
  Value window = scalar(terms.front());
  for (size_t k = 1; k < terms.size(); ++k)
    window = window + make(Op::COS, {phase * static_cast<double>(k)}) * terms[k];
  return as_output_type(node, window);
}

}  // namespace

DEFINE_IMPORT(DFT) {
  require_signal(node.input());
  const Value stated_length = node.optional_input(1), stated_axis = node.optional_input(2);
  const int axis = node.input().axis(node.opset() < 20 ? node.integer("axis", 1)
                                     : stated_axis     ? stated_axis.integer()
                                                       : -2);
  require(axis < node.input().rank() - 1, "its axis is the one that holds the real and imaginary parts");
  const bool is_inverse = node.flag("inverse"), is_onesided = node.flag("onesided"),
             gives_reals = is_inverse && is_onesided;
  const Dim length = checked_fourier_length(stated_length ? stated_length.integer()
                                            : gives_reals ? 2 * (node.input().dim(axis) - 1)
                                                          : node.input().dim(axis));
  const Dim half = length / 2 + 1;
  Value x = first_samples(move_axis(node.input(), axis, -2), gives_reals ? half : length);
  if (gives_reals) {  // a bin also stands for its mirror image, unless it is its own
    const Value is_own_mirror = equal(floor_mod(iota(x.dim(-2), 0, 2) * 2, as_index(length)), 0);
    x = x * (2 - cast(is_own_mirror, DType::FLOAT32));
  }
  const Value y = fourier(x, {length, is_onesided && !is_inverse ? half : length, gives_reals ? 1 : 2, is_inverse});
  return move_axis(is_inverse ? y * (1 / static_cast<double>(length)) : y, -2, axis);
}

DEFINE_IMPORT(STFT) {
  const Value x = node.input().rank() == 2 ? unsqueeze(node.input(), {2}) : node.input();
  const Value window = node.optional_input(2), stated_length = node.optional_input(3);
  require_signal(x);
  const Dim step = checked_fourier_length(node.input(1).integer()), parts = x.dim(-1);
  const Dim length = checked_fourier_length(stated_length ? stated_length.integer()
                                            : window      ? window.dim(0)
                                                          : x.dim(1));
  require(x.rank() == 3 && (!window || window.shape() == Shape{length}),
          "its signal or its window has the wrong shape");
  const Fourier f{length, node.flag("onesided", true) ? length / 2 + 1 : length};
  const auto windowed = [&](const Value& frames) { return window ? frames * unsqueeze(window, {1}) : frames; };
  if (fourier_factor(f, length, parts) > 1) {
    const Value starts = iota((x.size(1) - length) / step + 1, 0, 2) * as_index(step);
    return fourier(windowed(gather(x, starts + iota(length), 1)), f);
  }
  const Value filter = windowed(reshape(fourier_matrix(f, length, parts), {2 * f.bins, 1, length, parts}));
  const Value y = make(Op::CONV_2D, {unsqueeze(x, {1}), filter, floats(std::vector<double>(2 * f.bins), {2 * f.bins})},
                       window_settings({Window(), {length, step}}, Padding::VALID));
  return reshape(y, {y.size(0), y.size(2), f.bins, 2});
}

DEFINE_IMPORT(HannWindow) { return cosine_window(node, {0.5, -0.5}); }
DEFINE_IMPORT(BlackmanWindow) { return cosine_window(node, {0.42, -0.5, 0.08}); }

DEFINE_IMPORT(HammingWindow) {
  if (node.opset() < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
}

// A triangle for each band, between whole bins that are evenly spaced on the mel scale.
DEFINE_IMPORT(MelWeightMatrix) {
  const Dim bands = checked_fourier_length(node.input(0).integer()),
            length = checked_fourier_length(node.input(1).integer());
  const Dim bins = length / 2 + 1;
  require(bins * bands <= largest_new_constant, "its matrix is too large");
  const double rate = node.input(2).real(), low = std::log1p(node.input(3).real() / 700),
               high = std::log1p(node.input(4).real() / 700);
  const auto edge = [&](Dim i) {
    const double hertz = 700 * std::expm1(low + (high - low) * static_cast<double>(i) / static_cast<double>(bands + 2));
    const double bin = std::floor(static_cast<double>(length + 1) * hertz / rate);
    require(low <= high && bin >= 0 && bin < static_cast<double>(bins), "its bands do not lie within the spectrum");
    return static_cast<Dim>(bin);
  };
  std::vector<double> matrix(bins * bands);
  for (Dim band = 0; band < bands; ++band) {
    const Dim left = edge(band), peak = edge(band + 1), right = edge(band + 2);
    for (Dim bin = left; bin <= right; ++bin) {
      const Dim foot = bin < peak ? left : right;
      matrix[bin * bands + band] = bin == peak ? 1 : static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
    }
  }
  return as_output_type(node, floats(matrix, {bins, bands}));
}

}  // namespace opfit::importer

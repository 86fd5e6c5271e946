#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/inference.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// The RFFT2D that produces `spectrum`, perhaps through a RESHAPE. Null if there is none.
const Node* producing_rfft(const Tensor* spectrum) {
  const Node* source = spectrum->producer();
  if (source != nullptr && (source->op == Op::RESHAPE || source->op == Op::SQUEEZE))
    source = source->input()->producer();
  return source != nullptr && source->op == Op::RFFT2D ? source : nullptr;
}

}  // namespace

// REAL(RFFT2D(x))  ->  FULLY_CONNECTED(x, cosines); IMAG takes the sines, and COMPLEX_ABS both
DEFINE_PATTERN(
    fourier_as_products,
    "Replaces COMPLEX_ABS, REAL or IMAG of a one-dimensional RFFT2D with FULLY_CONNECTED by cosine and sine matrices",
    .exactness = Exactness::within_rounding, .ops = {Op::COMPLEX_ABS, Op::REAL, Op::IMAG}) {
  const Node* transform = producing_rfft(node.input());
  if (transform == nullptr) return no_match();
  ops::check_node(*transform);
  require_static_operands(*transform);
  require_static_operands(node);
  const Integers lengths = constant_integers(transform->input(In::size), "the lengths");
  const Shape& shape = transform->input()->shape();
  if (lengths[0] != 1 || shape[shape.rank() - 2] != 1) return decline("the transform has two dimensions");
  const Dim bins = lengths[1] / 2 + 1;
  const Dim samples = shape.back();
  if (checked_mul(bins, samples) > largest_new_constant) return decline("a length of ", lengths[1], " is too large");

  Tensor* frames = b.reshape(transform->input(), {shape.elements() / samples, samples});
  const auto part = [&](bool is_real) {
    std::vector<float> waves(bins * samples);
    for (Dim bin = 0; bin < bins; ++bin)
      for (Dim i = 0; i < std::min(samples, lengths[1]); ++i) {
        const double turns = static_cast<double>(bin * i % lengths[1]) / static_cast<double>(lengths[1]);
        const double angle = -2 * std::numbers::pi * turns;
        waves[bin * samples + i] = static_cast<float>(is_real ? std::cos(angle) : std::sin(angle));
      }
    return b.make(Op::FULLY_CONNECTED, {frames, b.floats(std::move(waves), {bins, samples}), nullptr});
  };
  Tensor* y = part(node.op != Op::IMAG);
  if (node.op == Op::COMPLEX_ABS) {
    Tensor* imaginary = part(false);
    Tensor* square = b.mul(y, y);
    y = b.make(Op::SQRT, {b.add(square, b.mul(imaginary, imaginary))});
  }
  return b.replace(b.reshape(y, node.output()->shape()));
}

}  // namespace opfit::transforms

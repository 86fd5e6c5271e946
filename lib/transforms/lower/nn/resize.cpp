#include <algorithm>
#include <cmath>
#include <numeric>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// For each output position along one axis: the two inputs that it blends, and the upper one's share of `one`.
struct BilinearTaps {
  static constexpr Dim one = 1 << 10;
  Integers lower;
  Integers upper;
  Integers fractions;
};

// Imitates the int8 reference kernel, which rounds positions to 10 fraction bits. That is enough to change the result.
BilinearTaps int8_bilinear_taps(Dim input, Dim output, const Options& options) {
  constexpr Dim one = BilinearTaps::one;
  require(output <= largest_new_constant, "the size ", output, " is too large");
  const Dim corner = options[opt::align_corners] && output > 1 ? 1 : 0;
  const Dim step = (one * (input - corner) + (output - corner) / 2) / (output - corner);
  const Dim start = options[opt::half_pixel_centers] ? step / 2 - one / 2 : 0;
  BilinearTaps taps;
  for (Dim i = 0; i < output; ++i) {
    const Dim position = std::clamp<Dim>(start + i * step, 0, (input - 1) * one);
    taps.lower.push_back(position / one);
    taps.upper.push_back(ceil_div(position, one));
    taps.fractions.push_back(position % one);
  }
  return taps;
}

// After repeating the edges and then every pixel, the two neighbours of each output pixel come from two slices.
Tensor* interpolated(Builder& b, Tensor* x, int axis, Dim length, const Options& options) {
  const Shape shape = x->shape();
  if (shape[axis] == 1 || shape[axis] == length) return repeated_to(b, x, shape.with(axis, length));
  const Dim corner = options[opt::align_corners] ? 1 : 0;
  const Dim factor = (length - corner) / (shape[axis] - corner);
  require(factor > 0 && factor * (shape[axis] - corner) == length - corner, "the factor from ", shape[axis], " to ",
          length, " pixels is not an integer");
  require(length <= largest_new_constant, "the size ", length, " is too large");
  const bool centres = options[opt::half_pixel_centers];

  x = b.concatenate({b.slice(x, axis, 0, 1), x, b.slice(x, axis, shape[axis] - 1, 1)}, axis);
  const Shape view = x->shape().around(axis).with_inserted(2, 1);
  x = b.reshape(repeated_to(b, b.reshape(x, view), view.with(2, factor)), shape.with(axis, view[1] * factor));

  const Dim start = factor - (centres ? factor / 2 : 0);
  const double shift = centres && factor % 2 == 0 ? 0.5 : 0;
  const auto weighted = [&](bool upper) {
    std::vector<float> weights;
    for (Dim i = 0; i < length; ++i) {
      const double fraction = (static_cast<double>((start + i) % factor) + shift) / static_cast<double>(factor);
      weights.push_back(static_cast<float>(upper ? fraction : 1 - fraction));
    }
    Tensor* neighbours = b.slice(x, axis, upper ? start + factor : start, length);
    return b.mul(neighbours, b.floats(std::move(weights), Shape(4, 1).with(axis, length)));
  };
  return b.make(Op::ADD, {weighted(false), weighted(true)});
}

// The input pixel that each output pixel copies. Computed in float32 to match LiteRT's rounding.
Integers nearest_indices(Dim input, Dim output, const Options& options) {
  constexpr Dim longest_side = Dim{1} << 20;
  require(output <= longest_side, "a side of ", output, " pixels is too long");
  const bool aligns = options[opt::align_corners];
  const Dim inset = aligns && output > 1 ? 1 : 0;
  const float scale = static_cast<float>(input - inset) / static_cast<float>(output - inset);
  const float offset = options[opt::half_pixel_centers] ? 0.5F : 0.F;
  Integers places;
  for (Dim i = 0; i < output; ++i) {
    const float place = (static_cast<float>(i) + offset) * scale;
    places.push_back(std::min(static_cast<Dim>(aligns ? std::round(place) : std::floor(place)), input - 1));
  }
  return places;
}

// The input positions that an axis of the output copies.
Integers copied_indices(const Node& node, int axis) {
  const Dim length = node.input()->shape()[axis];
  const Dim count = node.output()->shape()[axis];
  if (node.op == Op::RESIZE_NEAREST_NEIGHBOR && (axis == 1 || axis == 2))
    return nearest_indices(length, count, node.options);
  require(count <= largest_new_constant, "an axis of ", count, " is too long");
  const Integers parameters = node.inputs().back()->value().integers();  // the axes or the paddings
  const bool reverses = node.op == Op::REVERSE_V2 && std::ranges::any_of(parameters, [&](int64_t given) {
                          return node.input()->shape().axis(given) == axis;
                        });
  Integers places;
  for (Dim i = 0; i < count; ++i) {
    Dim place = reverses ? length - 1 - i : i;
    if (node.op == Op::MIRROR_PAD) {
      const Dim edge = node.options[opt::mode] == fb::MirrorPadMode::REFLECT ? 1 : 0;
      place -= parameters.at(2 * static_cast<size_t>(axis));
      place = place < 0 ? edge - 1 - place : place >= length ? 2 * length - 1 - edge - place : place;
    }
    places.push_back(place);
  }
  return places;
}

Tensor* resized_like_int8_kernel(Builder& b, Tensor* x, int axis, Dim length, const Options& options) {
  const auto [lower, upper, steps] = int8_bilinear_taps(x->shape()[axis], length, options);
  std::vector<float> fractions;
  for (const int64_t step : steps) fractions.push_back(static_cast<float>(step) / BilinearTaps::one);
  Tensor* from = b.gather(x, b.int32s(lower), axis);
  Tensor* rise = b.make(Op::SUB, {b.gather(x, b.int32s(upper), axis), from});
  return b.add(from, b.mul(rise, b.floats(std::move(fractions), Shape(4, 1).with(axis, length))));
}

}  // namespace

// RESIZE_NEAREST_NEIGHBOR(x) by 2  ->  each pixel concatenated with itself, and then each row
DEFINE_PATTERN(
    nearest_resize_as_copies,
    "Replaces RESIZE_NEAREST_NEIGHBOR by simple ratios, or of a small image, with SLICE, RESHAPE and CONCATENATION",
    .ops = {Op::RESIZE_NEAREST_NEIGHBOR}) {
  Tensor* x = node.input();
  if (!node.input(In::size)->is_plain_constant()) return decline("the size is not constant");
  require_fixed_layout(node, x);
  const Shape& size = node.output()->shape();
  // Columns go first, while there are fewest rows, because they are copied in small pieces.
  const int first = size[1] < x->shape()[1] ? 1 : 2;
  for (const int axis : {first, 3 - first})
    x = take_indices(b, x, axis, nearest_indices(x->shape()[axis], size[axis], node.options));
  return b.replace(stored_as(b, x, node.output()));
}

// OP(x)  ->  GATHER(x, constant) for each axis that changes
DEFINE_PATTERN(
    copies_as_gather,
    "Replaces RESIZE_NEAREST_NEIGHBOR, MIRROR_PAD or REVERSE_V2 with a GATHER with constant indices for each axis",
    .ops = {Op::RESIZE_NEAREST_NEIGHBOR, Op::MIRROR_PAD, Op::REVERSE_V2}) {
  Tensor* x = node.input();
  if (!are_parameters_constant(node)) return decline(in_quotes(node.inputs().back()->name), " is computed");
  require_fixed_layout(node, x);
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    const Integers places = copied_indices(node, axis);
    Integers unmoved(x->shape()[axis]);
    std::iota(unmoved.begin(), unmoved.end(), 0);
    if (places != unmoved) x = b.gather(x, b.int32s(places), axis);
  }
  return b.replace(stored_as(b, x, node.output()));
}

DEFINE_PATTERN(bilinear_resize_as_blend,
               "Replaces RESIZE_BILINEAR by an integer factor with weighted sums of repeated pixels",
               .exactness = Exactness::within_rounding, .ops = {Op::RESIZE_BILINEAR}) {
  require_static_floats(node);
  if (!node.input(In::size)->is_plain_constant()) return decline("the size is computed");
  Tensor* x = node.input();
  for (const int axis : {2, 1}) x = interpolated(b, x, axis, node.output()->shape()[axis], node.options);
  return b.replace(x);
}

DEFINE_PATTERN(resize_in_float, "Runs an 8-bit RESIZE_BILINEAR in float, on the quantised values",
               .exactness = Exactness::within_rounding, .effects = {.is_float_island = true},
               .ops = {Op::RESIZE_BILINEAR}) {
  const DType dtype = node.input()->dtype();
  if (dtype != DType::INT8 && dtype != DType::UINT8) return no_match();
  if (!node.input(In::size)->is_plain_constant()) return decline("the size is computed");
  require_static_operands(node);
  Tensor* x = stored_values_as_float(b, node.input());
  if (dtype == DType::UINT8)
    x = b.make_all(node, {x, node.input(In::size)}, {DType::FLOAT32}).front();
  else
    for (const int axis : {2, 1}) x = resized_like_int8_kernel(b, x, axis, node.output()->shape()[axis], node.options);
  return b.replace(float_as_stored_values(b, x, node.output()));
}

// RESIZE_BILINEAR(x)  ->  QUANTIZE to int16; for each axis, lower + (upper - lower) * fraction; QUANTIZE to int8
DEFINE_PATTERN(resize_in_int16, "Replaces an int8 RESIZE_BILINEAR with GATHER and int16 arithmetic",
               .exactness = Exactness::within_rounding, .ops = {Op::RESIZE_BILINEAR}) {
  Tensor* x = node.input();
  if (x->dtype() != DType::INT8 || !is_quantized_byte(x) || x->quant() != node.output()->quant()) return no_match();
  if (!node.input(In::size)->is_plain_constant()) return decline("the size is computed");
  require_static_operands(node);
  // With a step 64 times finer, the difference of any two values still fits int16.
  x = b.make(Op::QUANTIZE, {x}, {}, {DType::INT16, Quantization::per_tensor(x->quant().scale() / 64, 0)});
  for (const int axis : {2, 1}) {
    const BilinearTaps taps = int8_bilinear_taps(x->shape()[axis], node.output()->shape()[axis], node.options);
    const Type type{DType::INT16, Shape(4, 1).with(axis, std::ssize(taps.fractions)),
                    Quantization::per_tensor(1.0F / BilinearTaps::one, 0)};
    Tensor* from = b.gather(x, b.int32s(taps.lower), axis);
    Tensor* rise = b.make(Op::SUB, {b.gather(x, b.int32s(taps.upper), axis), from}, {{opt::pot_scale_int16, false}});
    x = b.make(Op::ADD, {from, b.mul(rise, b.constant(Array::of_integers(type, taps.fractions)))},
               {{opt::pot_scale_int16, false}});
  }
  return b.replace(b.make(Op::QUANTIZE, {x}, {}, Result::like(node.output())));
}

}  // namespace opfit::transforms

#include <algorithm>
#include <cmath>
#include <numeric>

#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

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
  const Integers parameters = node.input(1)->value().integers();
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

}  // namespace

// RESHAPE(x)  ->  RESHAPE(GATHER(x, [0, 1, ...])), for a backend on which a RESHAPE shares its input's memory
DEFINE_PATTERN(copy_by_gather, "Copies a shared tensor with GATHER before it is reshaped into an output",
               .ops = {Op::RESHAPE}) {
  Tensor* x = node.input();
  if (!node.output()->is_exposed() || x->uses().size() < 2 || x->rank() == 0) return no_match();
  require_fixed_layout(node, x);
  const int axis = static_cast<int>(std::ranges::min_element(x->shape()) - x->shape().begin());
  Tensor* all = index_table(b, {x->shape()[axis]}, x->shape()[axis], 1, [](Dim i, Dim) { return i; });
  return b.replace(stored_as(b, b.gather(x, all, axis), node.output()));
}

// RESIZE_NEAREST_NEIGHBOR(x) by 2  ->  each pixel concatenated with itself, and then each row
DEFINE_PATTERN(
    nearest_resize_as_copies,
    "Replaces RESIZE_NEAREST_NEIGHBOR by simple ratios, or of a small image, with SLICE, RESHAPE and CONCATENATION",
    .ops = {Op::RESIZE_NEAREST_NEIGHBOR}) {
  Tensor* x = node.input();
  if (!node.input(1)->is_plain_constant()) return decline("the size is not constant");
  require_fixed_layout(node, x);
  const Shape& size = node.output()->shape();
  // Columns go first, while there are fewest rows, because they are copied in small pieces.
  const int first = size[1] < x->shape()[1] ? 1 : 2;
  for (const int axis : {first, 3 - first})
    x = take_indices(b, x, axis, nearest_indices(x->shape()[axis], size[axis], node.options));
  return b.replace(stored_as(b, x, node.output()));
}

// MIRROR_PAD(x) by 2  ->  CONCATENATION(x[2], x[1], x, x[-2], x[-3]) for each axis
DEFINE_PATTERN(mirror_pad_as_slices, "Replaces MIRROR_PAD with concatenated slices", .ops = {Op::MIRROR_PAD}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const Integers paddings = constant_integers(node.input(1), "the paddings");
  const Dim edge = node.options[opt::mode] == fb::MirrorPadMode::REFLECT ? 1 : 0;
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    const Dim before = paddings.at(2 * static_cast<size_t>(axis));
    const Dim after = paddings.at(2 * static_cast<size_t>(axis) + 1);
    Tensors parts;
    if (before > 0) parts.push_back(take_range(b, x, axis, {before - 1 + edge, before, -1}));
    parts.push_back(x);
    if (after > 0) parts.push_back(take_range(b, x, axis, {x->shape()[axis] - 1 - edge, after, -1}));
    x = b.concatenate(parts, axis);
  }
  return b.replace(stored_as(b, x, node.output()));
}

// TILE(x, [3])  ->  CONCATENATION(x, x, x) for each axis
DEFINE_PATTERN(tile_as_concatenation, "Replaces TILE or BROADCAST_TO with CONCATENATION",
               .ops = {Op::TILE, Op::BROADCAST_TO}) {
  if (!node.input(1)->is_plain_constant()) return decline("the sizes are not constant");
  require_fixed_layout(node, node.input());
  const Shape& shape = node.output()->shape();
  Tensor* x = b.reshape(node.input(), node.input()->shape().widened(shape.rank()));
  for (int axis = shape.rank() - 1; axis >= 0; --axis) x = tiled(b, x, axis, shape[axis] / x->shape()[axis]);
  return b.replace(stored_as(b, x, node.output()));
}

// OP(x)  ->  GATHER(x, constant) for each axis that changes
DEFINE_PATTERN(
    copies_as_gather,
    "Replaces RESIZE_NEAREST_NEIGHBOR, MIRROR_PAD or REVERSE_V2 with a GATHER with constant indices for each axis",
    .ops = {Op::RESIZE_NEAREST_NEIGHBOR, Op::MIRROR_PAD, Op::REVERSE_V2}) {
  Tensor* x = node.input();
  if (!node.input(1)->is_plain_constant()) return decline(in_quotes(node.input(1)->name), " is computed");
  require_fixed_layout(node, x);
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    const Integers places = copied_indices(node, axis);
    Integers unmoved(x->shape()[axis]);
    std::iota(unmoved.begin(), unmoved.end(), 0);
    if (places != unmoved) x = b.gather(x, b.int32s(places), axis);
  }
  return b.replace(stored_as(b, x, node.output()));
}

}  // namespace opfit::transforms

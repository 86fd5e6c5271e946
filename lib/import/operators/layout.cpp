// Operators that move elements by fixed rules.

#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

// Each bound, known now or not. A constant keeps the range of int64.
Sizes bounds_of(const OnnxNode& node, std::string_view name, size_t index) {
  return node.opset() < 10 ? sizes_of(Shape(node.integers(name))) : node.input(index).as_sizes();
}

// The padding repeats positions of the axis.
Value pad_by_positions(const Value& x, int axis, Dim before, Dim after, std::string_view mode) {
  if (before == 0 && after == 0) return x;
  if (mode == "edge" && before <= 16 && after <= 16) {
    Values parts(before, slice(x, axis, 0, 1));
    parts.push_back(x);
    parts.insert(parts.end(), after, slice(x, axis, -1, to_end));
    return concat(parts, axis);
  }
  const Value length = to_value({x.size(axis)}),
              positions = iota(x.size(axis) + checked_add(before, after)) - static_cast<double>(before);
  if (mode == "edge") return gather(x, clamp(positions, 0, length - 1), axis);
  if (mode == "wrap") return gather(x, floor_mod(positions, length), axis);
  const Value period = maximum(length * 2 - 2, 1), place = floor_mod(positions, period);
  return gather(x, minimum(place, period - place), axis);
}

Value pad_from_input(Value x, Integers before, Integers after, std::string_view mode) {
  Integers crop_before = before, crop_after = after, pairs;
  bool fits_builtin = mode == "reflect" && x.dtype() != DType::BOOL;
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::tie(crop_before[axis], before[axis]) =
        std::pair(std::min<Dim>(before[axis], 0), std::max<Dim>(before[axis], 0));
    std::tie(crop_after[axis], after[axis]) = std::pair(std::min<Dim>(after[axis], 0), std::max<Dim>(after[axis], 0));
  }
  x = pad(x, crop_before, crop_after);
  for (int axis = 0; axis < x.rank(); ++axis) {
    pairs.insert(pairs.end(), {before[axis], after[axis]});
    fits_builtin = fits_builtin && (x.is_dynamic(axis) || std::max(before[axis], after[axis]) < x.dim(axis));
  }
  if (fits_builtin)
    return make(Op::MIRROR_PAD, {x, int32s(pairs, {x.rank(), 2})}, {{opt::mode, fb::MirrorPadMode::REFLECT}});
  for (int axis = 0; axis < x.rank(); ++axis) x = pad_by_positions(x, axis, before[axis], after[axis], mode);
  return x;
}

// Channels in ONNX's CRD order, from or to TFLite's: the blocks' rows and columns first.
Value regroup_channels(const Value& x, Dim outer, Dim inner) {
  Sizes sizes = x.sizes();
  const Value groups = reshape(x, {sizes[0], product({sizes[1], sizes[2]}), outer, inner});
  return reshape(move_axis(groups, -1, -2), sizes);
}

}  // namespace

DEFINE_IMPORT(Reshape) {
  const Value x = node.input();
  Sizes sizes = node.input(1).as_sizes();
  const bool allows_zero = node.flag("allowzero");
  for (int axis = 0; axis < std::ssize(sizes); ++axis)
    if (sizes[axis].is(0) && !allows_zero) sizes[axis] = x.size(axis);
  return reshape(x, sizes);
}

DEFINE_IMPORT(Flatten) {
  const Sizes sizes = node.input().sizes();
  const int64_t given = node.integer("axis", 1);
  const auto middle = sizes.begin() + (given == std::ssize(sizes) ? given : node.input().axis(given));
  return reshape(node.input(), {product({sizes.begin(), middle}), product({middle, sizes.end()})});
}

DEFINE_IMPORT(Squeeze) {
  const Value x = node.input();
  Integers axes = node.integers_or_input("axes", 1).value_or(Integers());
  if (axes.empty())
    for (int axis = 0; axis < x.rank(); ++axis)
      if (x.dim(axis) == 1) axes.push_back(axis);
  return squeeze(x, axes);
}

DEFINE_IMPORT(Unsqueeze) { return unsqueeze(node.input(), node.integers_or_input("axes", 1).value_or(Integers())); }

DEFINE_IMPORT(Transpose) {
  const Integers axes = axes_between(0, node.input().rank());
  return transpose(node.input(), node.integers("perm", {axes.rbegin(), axes.rend()}));
}

DEFINE_IMPORT(Concat) { return concat(node.inputs(), node.integer("axis")); }
DEFINE_IMPORT(Expand) { return broadcast_to(node.input(), node.input(1).as_sizes()); }

DEFINE_IMPORT(Tile) {
  const Value x = node.input();
  const Sizes repeats = node.input(1).as_sizes();
  Sizes sizes = x.sizes();
  require(repeats.size() == sizes.size(), "it has ", count_of(repeats.size(), "repeat"), " for rank ", x.rank());
  std::ranges::transform(sizes, repeats, sizes.begin(), std::multiplies());
  return x.rank() == 0 ? x : make_sized(Op::TILE, {x, to_value(repeats)}, {}, sizes);
}

// Without sizes the parts are equal, but for a shorter last one.
DEFINE_IMPORT(Split) {
  node.ignore({"num_outputs"});
  const Value x = node.input();
  const int64_t axis = node.integer("axis", 0);
  const auto count = static_cast<Dim>(node.output_count());
  require(count > 0, "it has no outputs");
  const Value computed = node.optional_input(1);
  Sizes lengths = computed ? computed.as_sizes() : sizes_of(Shape(node.integers("split")));
  if (lengths.empty() && x.is_dynamic(axis) && node.opset() < 18) return split_evenly(x, axis, count);
  if (lengths.empty()) {
    lengths.assign(count - 1, (x.size(axis) + (count - 1)) / count);
    lengths.push_back(count == 1 ? x.size(axis) : x.size(axis) - lengths.front() * (count - 1));
  }
  Integers fixed;
  for (const Size& length : lengths)
    if (length.is_fixed()) fixed.push_back(length.fixed());
  if (fixed.size() == lengths.size()) return split(x, axis, fixed);
  Values parts;
  Size begin = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice(x, axis, begin, begin + length));
    begin = begin + length;
  }
  return parts;
}

DEFINE_IMPORT(Slice) {
  const Value x = node.input();
  const Sizes starts = bounds_of(node, "starts", 1), ends = bounds_of(node, "ends", 2);
  const Integers axes = node.integers_or_input("axes", 3).value_or(axes_between(0, static_cast<int>(starts.size())));
  const Integers steps = node.optional_input(4) ? node.input(4).integers() : Integers(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "its lists differ in length");
  std::vector<Range> ranges;
  for (size_t i = 0; i < starts.size(); ++i) {
    // Unlike in Python, a backward slice that starts before the axis starts at its first element.
    const bool is_early =
        steps[i] < 0 && starts[i].is_fixed() && !x.is_dynamic(axes[i]) && starts[i].fixed() < -x.dim(axes[i]);
    ranges.push_back({axes[i], is_early ? 0 : starts[i], ends[i], steps[i]});
  }
  return slice(x, ranges);
}

DEFINE_IMPORT(Pad) {
  const Value x = node.input();
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Sizes amounts = node.opset() < 11 ? sizes_of(Shape(node.integers("pads"))) : node.input(1).as_sizes();
  Value value = node.opset() < 11 ? scalar(node.real("value", 0), x.dtype()) : node.optional_input(2);
  if (value && value.is_empty()) value = {};
  const Integers axes = node.optional_input(3) ? node.input(3).integers() : axes_between(0, x.rank());
  require(amounts.size() == 2 * axes.size(), "it has ", amounts.size(), " pads for ", axes.size(), " axes");
  Sizes pairs(2 * static_cast<size_t>(x.rank()), 0), sizes = x.sizes();
  for (size_t i = 0; i < amounts.size(); ++i) pairs[2 * x.axis(axes[i % axes.size()]) + i / axes.size()] = amounts[i];

  if (mode == "constant" && !std::ranges::all_of(pairs, &Size::is_fixed)) {
    for (size_t i = 0; i < pairs.size(); ++i) sizes[i / 2] = sizes[i / 2] + pairs[i];
    return make_sized(Op::PADV2,
                      {x, reshape(to_value(pairs), {x.rank(), 2}), value ? reshape(value, {}) : scalar(0, x.dtype())},
                      {}, sizes);
  }
  Integers before, after;
  for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? before : after).push_back(pairs[i].fixed());
  return mode == "constant" ? pad(x, before, after, value) : pad_from_input(x, before, after, mode);
}

DEFINE_IMPORT(CenterCropPad) {
  const Value x = node.input();
  const Integers axes = node.integers("axes", axes_between(0, x.rank())), sizes = node.input(1).integers();
  require(sizes.size() == axes.size(), "it has ", sizes.size(), " sizes for ", axes.size(), " axes");
  Integers before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim change = checked_add(sizes[i], -x.dim(axes[i]));
    before[x.axis(axes[i])] = change / 2;
    after[x.axis(axes[i])] = change - change / 2;
  }
  return pad(x, before, after);
}

DEFINE_IMPORT(DepthToSpace) {
  const Dim block = node.integer("blocksize"), area = checked_mul(block, block);
  Value x = channels_last(node.input());
  require(x.rank() == 4 && block > 0, "it needs an image, and a positive blocksize");
  if (node.choice("mode", {"DCR", "CRD"}) == "CRD") x = regroup_channels(x, x.dim(3) / area, area);
  return channels_first(make(Op::DEPTH_TO_SPACE, {x}, {{opt::block_size, block}}));
}

DEFINE_IMPORT(SpaceToDepth) {
  const Dim block = node.integer("blocksize");
  const Value y = make(Op::SPACE_TO_DEPTH, {channels_last(node.input())}, {{opt::block_size, block}});
  const bool is_by_channel = node.choice("mode", {"DCR", "CRD"}) == "CRD";
  return channels_first(is_by_channel ? regroup_channels(y, block * block, node.input().dim(1)) : y);
}

}  // namespace opfit::importer

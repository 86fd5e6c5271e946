// Operators that read or write at positions that a tensor holds.

#include "import/operators/indexing.hpp"

#include <algorithm>

#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

// The row that each list of coordinates names, among the first axes of `sizes` taken as one.
Value row_numbers(const Value& indices, const Sizes& sizes) {
  Value rows = scalar(0, INT32);
  for (Dim i = 0; i < indices.dim(-1); ++i) {
    const Value own = from_start(pick(indices, -1, i), sizes.at(i));
    rows = i == 0 ? own : rows * reshape(to_value({sizes[i]}), {}) + own;
  }
  return rows;
}

// The position in the flattened `x` of each element that an index along one axis names.
Value element_numbers(const Value& x, const Value& indices, int axis) {
  require(indices.rank() == x.rank(), "its indices and its data differ in rank");
  const Sizes sizes = x.sizes();
  Value offsets = scalar(0, INT32), stride;
  for (int i = 0; i < x.rank(); ++i) {
    const Value own = reshape(to_value({product({sizes.begin() + i + 1, sizes.end()})}), {});
    if (i == axis)
      stride = own;
    else if (!indices.size(i).is(1))
      offsets = offsets + iota(indices.size(i), i, x.rank()) * own;
  }
  const Value along = from_start(indices, sizes[axis]);
  return (axis == x.rank() - 1 ? along : along * stride) + offsets;
}

// `x` is [rows, width], `rows` is a vector, and `updates` has a row for each of its entries.
Value scatter_rows(const Value& x, const Value& rows, const Value& updates, std::string_view reduction) {
  if (updates.is_empty()) return x;
  if (reduction == "mean" && is_integer(x.dtype()) && x.dtype() != INT64)
    return cast(scatter_rows(cast(x, INT64), rows, cast(updates, INT64), reduction), x.dtype());
  const Value places = unsqueeze(rows, {1});
  const Sizes sizes = x.sizes();
  const auto summed = [&](const Value& values, const Size& width) {
    return make_sized(Op::SCATTER_ND, {places, values, to_value({sizes[0], width})}, {}, {sizes[0], width});
  };
  if (reduction == "add") return x + summed(updates, sizes[1]);
  if (reduction == "mean") {
    const Value total = x + summed(updates, sizes[1]),
                counts = summed(full({rows.size(0), 1}, scalar(1, x.dtype())), 1) + 1;
    return (x.dtype() == FLOAT32 ? total : total - floor_mod(total, counts)) / counts;
  }
  if (reduction == "none") {
    // The last update of a row wins, as in ONNX Runtime. Rows without one get the lowest int32.
    const Value count = reshape(to_value({sizes[0]}), {});
    const Value last = make_sized(Op::UNSORTED_SEGMENT_MAX, {iota(rows.size(0)), rows, count}, {}, {sizes[0]});
    return gather(concat({x, updates}, 0), select(less(last, 0), iota(sizes[0]), last + count), 0);
  }
  if (reduction == "mul") {
    const Value is_hit = equal(iota(sizes[0], 1, 3), unsqueeze(rows, {1, 2}));
    return x * reduce(Op::REDUCE_PROD, select(is_hit, unsqueeze(updates, {1}), 1), {0}, false);
  }
  const auto ordered = [&](const Value& values) {
    return reduction == "max" ? values : values.dtype() == FLOAT32 ? -values : -1 - values;
  };
  const Value all_rows = concat({iota(sizes[0]), rows}, 0);
  return ordered(make_sized(Op::UNSORTED_SEGMENT_MAX,
                            {ordered(concat({x, updates}, 0)), all_rows, reshape(to_value({sizes[0]}), {})}, {},
                            sizes));
}

std::string_view reduction_of(const OnnxNode& node) {
  return node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}

struct Box {
  Shape begin;
  Shape size;
};

// What constant coordinates cover, if that is a box that they list in order. An assignment to a slice exports so.
std::optional<Box> box_of(const Value& indices, const Shape& shape) {
  const auto depth = static_cast<size_t>(indices.dim(-1));
  Integers places = indices.integers();
  if (places.empty()) return std::nullopt;
  for (size_t i = 0; i < places.size(); ++i) places[i] += places[i] < 0 ? shape[i % depth] : 0;
  Box box{Shape(shape.size()), shape};
  for (size_t axis = 0; axis < depth; ++axis) {
    const Dim first = places[axis], last = places[places.size() - depth + axis];
    if (first < 0 || last < first || last >= shape[axis]) return std::nullopt;
    std::tie(box.begin[axis], box.size[axis]) = std::pair(first, last - first + 1);
  }
  if (box.size.elements(0, static_cast<int>(depth)) != std::ssize(places) / indices.dim(-1)) return std::nullopt;
  for (size_t i = 0; i < places.size(); ++i) {
    const int axis = static_cast<int>(i % depth);
    if (places[i] != box.begin[axis] + static_cast<Dim>(i / depth) /
                                           box.size.elements(axis + 1, static_cast<int>(depth)) % box.size[axis])
      return std::nullopt;
  }
  return box;
}

Value with_box(const Value& x, const Box& box, const Value& contents, int axis = 0) {
  if (axis == x.rank()) return contents;
  const Dim begin = box.begin[axis], end = begin + box.size[axis];
  return concat({slice(x, axis, 0, begin), with_box(slice(x, axis, begin, end), box, contents, axis + 1),
                 slice(x, axis, end, to_end)},
                axis);
}

}  // namespace

DEFINE_IMPORT(Gather) {
  const int64_t axis = node.integer("axis", 0);
  return gather(node.input(), from_start(node.input(1), node.input().size(axis)), axis);
}

DEFINE_IMPORT(GatherElements) {
  const Value x = node.input();
  return gather(reshape(x, {-1}), element_numbers(x, node.input(1), x.axis(node.integer("axis", 0))), 0);
}

DEFINE_IMPORT(GatherND) {
  const Value x = node.input(), indices = node.input(1);
  const Sizes sizes = x.sizes();
  const Dim batch = node.integer("batch_dims", 0), depth = indices.dim(-1);
  require(batch >= 0 && batch < indices.rank() && depth > 0 && batch + depth <= x.rank(),
          "its indices do not suit its data");
  const auto first = sizes.begin() + batch;
  Sizes merged(sizes.begin(), first);
  merged.push_back(product({first, first + depth}));
  merged.insert(merged.end(), first + depth, sizes.end());
  return make(Op::GATHER, {reshape(x, merged), row_numbers(indices, {first, sizes.end()})},
              {{opt::axis, batch}, {opt::batch_dims, batch}});
}

Value scatter_nd(const Value& x, const Value& indices, const Value& updates, std::string_view reduction) {
  const Sizes sizes = x.sizes();
  require(indices.dim(-1) > 0 && indices.dim(-1) <= x.rank(), "its indices do not suit its data");
  if (reduction == "none" && indices.is_constant() && x.is_static())
    if (const std::optional<Box> box = box_of(indices, x.shape()))
      return with_box(x, *box, reshape(updates, sizes_of(box->size)));
  const auto middle = sizes.begin() + indices.dim(-1);
  const Size width = product({middle, sizes.end()});
  const Value rows = reshape(row_numbers(indices, sizes), {-1});
  return reshape(scatter_rows(reshape(x, {product({sizes.begin(), middle}), width}), rows,
                              reshape(updates, {rows.size(0), width}), reduction),
                 sizes);
}

DEFINE_IMPORT(ScatterND) { return scatter_nd(node.input(), node.input(1), node.input(2), reduction_of(node)); }

DEFINE_IMPORT(ScatterElements) {
  const Value x = node.input(), places = element_numbers(x, node.input(1), x.axis(node.integer("axis", 0)));
  return reshape(
      scatter_rows(reshape(x, {-1, 1}), reshape(places, {-1}), reshape(node.input(2), {-1, 1}), reduction_of(node)),
      x.sizes());
}

DEFINE_IMPORT(Scatter) { return import_ScatterElements(node); }

DEFINE_IMPORT(NonZero) {
  const Value x = node.input(), mask = x.dtype() == BOOL ? x : not_equal(x, 0);
  require(x.rank() > 0, "its input is a scalar");
  return transpose(true_positions(mask), {1, 0});
}

DEFINE_IMPORT(Compress) {
  const Value kept = cast(squeeze(true_positions(node.input(1)), {1}), INT32);
  return node.has("axis") ? gather(node.input(), kept, node.integer("axis"))
                          : gather(reshape(node.input(), {-1}), kept, 0);
}

Value reverse_sequences(const Value& x, const Value& lengths, int64_t batch_axis, int64_t time_axis) {
  Integers order{x.axis(batch_axis), x.axis(time_axis)}, back(x.rank());
  require(order[0] != order[1], "its time and batch are one axis");
  for (int axis = 0; axis < x.rank(); ++axis)
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  for (int axis = 0; axis < x.rank(); ++axis) back[order[axis]] = axis;
  const Value ends = unsqueeze(cast(lengths, INT32), {1}), steps = iota(x.size(time_axis), 1, 2);
  const Value places = select(less(steps, ends), ends - 1 - steps, steps);
  return transpose(make(Op::GATHER, {transpose(x, order), places}, {{opt::axis, 1}, {opt::batch_dims, 1}}), back);
}

DEFINE_IMPORT(ReverseSequence) {
  return reverse_sequences(node.input(), node.input(1), node.integer("batch_axis", 1), node.integer("time_axis", 0));
}

}  // namespace opfit::importer

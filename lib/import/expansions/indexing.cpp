// TensorFlow's operators that read or write at positions that a tensor holds.

#include "import/operators/indexing.hpp"

#include <cfloat>

#include "import/expansions/custom_node.hpp"

namespace opfit::importer {

using enum fb::TensorType;

namespace {

Value scattered(const CustomNode& node, std::string_view reduction) {
  return scatter_nd(node.input(), node.input(1), node.input(2), reduction);
}

// Rows with a negative segment are left out, so they go to one more segment.
Value by_segment(const CustomNode& node, std::string_view reduction, double start) {
  const Value x = node.input(), segments = cast(node.input(1), INT32), count = cast(reshape(node.input(2), {1}), INT32);
  require(segments.rank() <= x.rank(), "its segments have a higher rank than its data");
  const Size kept = count.as_sizes().front();
  Sizes sizes = x.sizes();
  sizes.erase(sizes.begin(), sizes.begin() + segments.rank());
  sizes.insert(sizes.begin(), kept + 1);
  const Value rows = unsqueeze(select(less(segments, 0), reshape(count, {}), segments), {-1});
  return slice(scatter_nd(full(sizes, scalar(start, x.dtype())), rows, x, reduction), 0, 0, kept);
}

double largest_of(const Value& x) {
  require(x.dtype() == FLOAT32 || x.dtype() == INT32, "it works on ", x.dtype());
  return x.dtype() == FLOAT32 ? double{FLT_MAX} : INT32_MAX;
}

// The column minus the row, for the last two axes.
Value diagonal_numbers(const Size& rows, const Size& columns) { return iota(columns, 1, 2) - iota(rows, 0, 2); }

void require_main_diagonal(const CustomNode& node, size_t offset) {
  require(node.inputs().size() <= offset || node.input(offset).integers() == Integers{0},
          "it is not for the main diagonal");
}

}  // namespace

DEFINE_EXPANSION(Gather) { return gather(node.input(), node.input(1), 0); }

DEFINE_EXPANSION(Where) {
  return true_positions(node.input().dtype() == BOOL ? node.input() : not_equal(node.input(), 0));
}

// A vector chooses whole rows.
DEFINE_EXPANSION(Select) {
  const Value condition = node.input();
  return select(unsqueeze(condition, axes_between(condition.rank(), node.input(1).rank())), node.input(1),
                node.input(2));
}

DEFINE_EXPANSION(OneHot) {
  const Value indices = unsqueeze(cast(node.input(), INT32), {node.integer("axis", -1)});
  const Size depth = reshape(node.input(1), {1}).as_sizes().front();
  return select(equal(indices, iota(depth, indices.axis(node.integer("axis", -1)), indices.rank())), node.input(2),
                node.input(3));
}

DEFINE_EXPANSION(TopKV2) {
  const Value x = node.input(), count = cast(node.input(1), INT32);
  require(x.rank() > 0, "its input is a scalar");
  Sizes sizes = x.sizes();
  sizes.back() = reshape(count, {1}).as_sizes().front();
  return make_all_sized(Op::TOPK_V2, {x, count}, {}, sizes, {x.dtype(), INT32});
}

DEFINE_EXPANSION(ScatterNd) {
  const Sizes sizes = node.input(2).as_sizes();
  return make_sized(Op::SCATTER_ND, {cast(node.input(), INT32), node.input(1), to_value(sizes)}, {}, sizes);
}

DEFINE_EXPANSION(TensorScatterUpdate) { return scattered(node, "none"); }
DEFINE_EXPANSION(TensorScatterAdd) { return scattered(node, "add"); }
DEFINE_EXPANSION(TensorScatterMax) { return scattered(node, "max"); }
DEFINE_EXPANSION(TensorScatterMin) { return scattered(node, "min"); }
DEFINE_EXPANSION(TensorScatterSub) { return scatter_nd(node.input(), node.input(1), -node.input(2), "add"); }

DEFINE_EXPANSION(SparseToDense) {
  const Value given = node.input(), places = given.rank() == 2 ? given : reshape(given, {-1, 1});
  return scatter_nd(full(node.input(1).as_sizes(), node.input(3)), places,
                    broadcast_to(node.input(2), {places.size(0)}), "none");
}

DEFINE_EXPANSION(SegmentSum) {
  const Value x = node.input(), segments = cast(node.input(1), INT32);
  require(x.rank() > 0, "its input is a scalar");
  Sizes sizes = x.sizes();
  sizes.front() = (reduce(Op::REDUCE_MAX, segments, {0}) + 1).as_sizes().front();
  return make_sized(Op::SCATTER_ND, {unsqueeze(segments, {1}), x, to_value(sizes)}, {}, sizes);
}

DEFINE_EXPANSION(UnsortedSegmentSum) { return by_segment(node, "add", 0); }
DEFINE_EXPANSION(UnsortedSegmentProd) { return by_segment(node, "mul", 1); }
DEFINE_EXPANSION(UnsortedSegmentMin) { return by_segment(node, "min", largest_of(node.input())); }
DEFINE_EXPANSION(UnsortedSegmentMax) { return by_segment(node, "max", -1 - largest_of(node.input())); }

// After a sort, in which equal values keep their order, each run starts with its value's first appearance.
DEFINE_EXPANSION(Unique) {
  const Value x = node.input();
  require(x.rank() == 1, "its input is no vector");
  const Size length = x.size(0);
  const Value count = reshape(to_value({length}), {}), places = iota(length);
  const Values sorted = make_all_sized(Op::TOPK_V2, {x, count}, {}, {length}, {x.dtype(), INT32});
  const auto running_count = [](const Value& mask) {
    return make(Op::CUMSUM, {cast(mask, INT32), scalar(0, INT32)}) - 1;
  };
  const auto put = [&](const Value& at, const Value& values) {
    return make_sized(Op::SCATTER_ND, {unsqueeze(at, {1}), values, to_value({length})}, {}, {length});
  };
  const Value starts = either(equal(places, 0), not_equal(sorted[0], gather(sorted[0], maximum(places - 1, 0), 0)));
  const Value run = running_count(starts);
  const Value first = put(sorted[1], gather(put(run, select(starts, sorted[1], 0)), run, 0));
  const Value is_first = equal(first, places);
  return {gather(x, squeeze(true_positions(is_first), {1}), 0), gather(running_count(is_first), first, 0)};
}

DEFINE_EXPANSION(ReverseSequence) {
  return reverse_sequences(node.input(), node.input(1), node.integer("batch_dim", 0), node.integer("seq_dim"));
}

DEFINE_EXPANSION(MatrixDiag) {
  require_main_diagonal(node, 1);
  const Value x = node.input();
  const bool has_options = node.inputs().size() > 1;
  require(!has_options || (node.input(2).integer() == -1 && node.input(3).integer() == -1), "it gives its own size");
  return select(equal(diagonal_numbers(x.size(-1), x.size(-1)), 0), unsqueeze(x, {-1}),
                has_options ? node.input(4) : scalar(0, x.dtype()));
}

DEFINE_EXPANSION(MatrixSetDiag) {
  require_main_diagonal(node, 2);
  const Value x = node.input();
  return select(equal(diagonal_numbers(x.size(-2), x.size(-1)), 0),
                unsqueeze(node.input(1), {x.dim(-2) <= x.dim(-1) ? -1 : -2}), x);
}

// A negative width keeps that whole side.
DEFINE_EXPANSION(MatrixBandPart) {
  const Value x = node.input(), numbers = diagonal_numbers(x.size(-2), x.size(-1));
  const auto width = [&](size_t i) { return select(less(node.input(i), 0), to_end, cast(node.input(i), INT32)); };
  return select(both(greater_equal(numbers, -width(1)), less_equal(numbers, width(2))), x, 0);
}

}  // namespace opfit::importer

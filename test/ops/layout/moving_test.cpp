#include <numeric>

#include "kernels/movement/strided_copy.hpp"
#include "ops/layout/slicing.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// 1, 2, 3 and so on.
Array counting(const Shape& shape) {
  std::vector<int32_t> values(shape.elements());
  std::iota(values.begin(), values.end(), 1);
  return int32s(shape, values);
}

Array list_of(const std::vector<int32_t>& values) { return int32s({std::ssize(values)}, values); }

// A box within an array of the returned size, with its axes in any order, some backwards or with gaps.
Dim scatter_box(Random& random, const Shape& box, bool may_repeat, kernels::StridedView& view) {
  std::vector<int> order;
  const bool shuffles = random.coin();
  for (int axis = 0; axis < box.rank(); ++axis)
    order.insert(order.begin() + (shuffles ? random.between(0, axis) : 0), axis);
  view.strides.resize(box.size());
  Dim extent = 1;
  for (const int axis : order) {
    const Dim stride = extent * random.pick<Dim>({1, 1, 1, 1, -1, 2, may_repeat ? 0 : 1});
    view.strides[axis] = stride;
    if (stride < 0) view.offset -= stride * (box[axis] - 1);
    if (stride != 0) extent = std::abs(stride) * box[axis];
  }
  return extent;
}

Dim place_in(const kernels::StridedView& view, const Shape& box, Dim element) {
  Dim place = view.offset;
  for (int axis = box.rank() - 1; axis >= 0; element /= box[axis--]) place += element % box[axis] * view.strides[axis];
  return place;
}

}  // namespace

TEST_CASE("a strided copy moves each element of its box and nothing else") {
  Random random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const int rank = static_cast<int>(random.between(0, 5));
    const Shape box = random.shape(rank, rank == 2 ? 70 : 4);
    const auto width = random.pick<size_t>({1, 2, 3, 4, 8, 16});
    kernels::StridedView from;
    kernels::StridedView to;
    std::vector<std::byte> source(scatter_box(random, box, true, from) * width);
    for (std::byte& byte : source) byte = static_cast<std::byte>(random.between(1, 255));
    std::vector<std::byte> expected(scatter_box(random, box, false, to) * width);
    std::vector<std::byte> found = expected;
    for (Dim i = 0; i < box.elements(); ++i)
      std::memcpy(&expected[place_in(to, box, i) * width], &source[place_in(from, box, i) * width], width);
    kernels::StridedCopy(width, box, from, to)(source.data(), found.data());
    CAPTURE(trial);
    CHECK((found == expected));
  }
}

TEST_CASE("CONCATENATION joins, rescales uint8, and refuses what LiteRT refuses") {
  const auto join = [](const Array& a, const Array& b, const Settings& settings = {{opt::axis, -1}}) {
    return SingleOp(Op::CONCATENATION, settings).input(a).input(b).run();
  };
  CHECK(join(counting({2, 2}), counting({2, 1})) == int32s({2, 3}, {1, 2, 1, 3, 4, 2}));
  CHECK(join(counting({2, 0}), counting({2, 1})) == counting({2, 1}));
  CHECK(
      join(quantized(DType::UINT8, {1}, 1, 10, {7}), quantized(DType::UINT8, {3}, 0.5, 100, {0, 99, 105})).integers() ==
      Integers{7, 0, 9, 13});
  CHECK_FAILS_WITH(join(counting({2, 2}), counting({3, 1})), "cannot be concatenated");
  CHECK_FAILS_WITH(join(quantized(DType::INT8, {1}, 1, 0, {7}), quantized(DType::INT8, {1}, 2, 0, {7})),
                   "not quantised like the output");
  CHECK_FAILS_WITH(join(counting({1}), counting({1}), {{opt::fused_activation_function, Activation::RELU}}),
                   "fused activation");
}

TEST_CASE("SPLIT, SPLIT_V and UNPACK cut along an axis, and PACK stacks") {
  const auto halves = [](SingleOp& op) { return op.output(DType::INT32).output(DType::INT32).run_all(); };
  const auto split = [&](const Array& data, int count) {
    return halves(SingleOp(Op::SPLIT, {{opt::num_splits, count}}).constant(int32s({}, {1})).input(data));
  };
  CHECK(split(counting({2, 4}), 2).at(1) == int32s({2, 2}, {3, 4, 7, 8}));
  CHECK_FAILS_WITH(split(counting({2, 3}), 2), "does not divide");
  CHECK_FAILS_WITH(split(counting({2, 3}), 0), "num_splits is 0");
  CHECK_FAILS_WITH(split(floats({1, 2}, {0, 0}), 2), "expected float32");
  const auto split_v = [&](const Array& sizes) {
    return halves(
        SingleOp(Op::SPLIT_V, {{opt::num_splits, 2}}).input(counting({3})).input(sizes).input(int32s({}, {0})));
  };
  CHECK(split_v(list_of({-1, 1})).at(0) == list_of({1, 2}));
  CHECK_FAILS_WITH(split_v(list_of({-1, 4})), "do not add up");
  CHECK_FAILS_WITH(split_v(list_of({-1, -1})), "do not add up");
  CHECK(halves(SingleOp(Op::UNPACK, {{opt::num, 2}, {opt::axis, 1}}).input(counting({2, 2}))).at(1) == list_of({2, 4}));
  CHECK(SingleOp(Op::PACK, {{opt::values_count, 2}, {opt::axis, -1}})
            .input(list_of({1, 3}))
            .input(list_of({2, 4}))
            .run() == counting({2, 2}));
}

TEST_CASE("a strided slice resolves to a range for each axis") {
  using Ranges = std::vector<ops::AxisRange>;
  const auto resolve = [](const Integers& begin, const Integers& end, const Integers& step, const Settings& masks) {
    return ops::resolve_strided_slice({4, 5, 6}, begin, end, step, Options("StridedSliceOptions", masks));
  };
  // x[None, -1, ..., ::-2]
  const ops::Slicing mixed = resolve({0, -1, 0, 0}, {0, 0, 0, 0}, {1, 1, 1, -2},
                                     {{opt::new_axis_mask, 1},
                                      {opt::shrink_axis_mask, 2},
                                      {opt::ellipsis_mask, 4},
                                      {opt::begin_mask, 8},
                                      {opt::end_mask, 8}});
  CHECK(mixed.ranges == Ranges{{3, 1, 1}, {0, 5, 1}, {5, 3, -2}});
  CHECK(mixed.shape == Shape{1, 5, 3});
  CHECK(resolve({3, -9}, {1, 9}, {1, INT64_MAX}, {}).ranges == Ranges{{0, 0, 1}, {0, 1, 1}, {0, 6, 1}});
  CHECK(resolve({1}, {2}, {1}, {{opt::offset, true}}).ranges[0] == ops::AxisRange{1, 2, 1});
  CHECK_FAILS_WITH(resolve({3}, {2}, {1}, {{opt::offset, true}}), "is outside an axis");
  CHECK_FAILS_WITH(resolve({0}, {1}, {0}, {}), "is zero");
  CHECK_FAILS_WITH(resolve({4}, {5}, {1}, {{opt::shrink_axis_mask, 1}}), "index 4 is outside");
}

TEST_CASE("operators with a list of parameters rearrange a matrix") {
  const auto apply = [](Op op, const Array& parameter, const Settings& settings = {}) {
    return SingleOp(op, settings).input(counting({2, 3})).constant(parameter).run();
  };
  CHECK(apply(Op::TRANSPOSE, list_of({1, 0})) == int32s({3, 2}, {1, 4, 2, 5, 3, 6}));
  CHECK_FAILS_WITH(apply(Op::TRANSPOSE, list_of({1, -1})), "twice");
  CHECK(apply(Op::REVERSE_V2, list_of({-1})) == int32s({2, 3}, {3, 2, 1, 6, 5, 4}));
  CHECK(apply(Op::TILE, list_of({1, 2})) == int32s({2, 6}, {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}));
  CHECK_FAILS_WITH(apply(Op::TILE, list_of({1, -2})), "negative");
  CHECK(apply(Op::BROADCAST_TO, list_of({2, 2, 3})).integers() == Integers{1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6});
  CHECK_FAILS_WITH(apply(Op::BROADCAST_TO, list_of({1, 3})), "does not broadcast");
  CHECK(apply(Op::EXPAND_DIMS, list_of({-1})) == counting({2, 3, 1}));
  CHECK(apply(Op::GATHER_ND, int32s({2, 2}, {1, 0, 0, 2})) == list_of({4, 3}));
  CHECK_FAILS_WITH(apply(Op::GATHER_ND, list_of({0, 3})), "index 3 is outside");
  CHECK(apply(Op::PAD, int32s({2, 2}, {1, 0, 0, 1})) == int32s({3, 4}, {0, 0, 0, 0, 1, 2, 3, 0, 4, 5, 6, 0}));
  CHECK(apply(Op::MIRROR_PAD, int32s({2, 2}, {0, 1, 2, 0})).integers() ==
        Integers{3, 2, 1, 2, 3, 6, 5, 4, 5, 6, 3, 2, 1, 2, 3});
  CHECK(apply(Op::MIRROR_PAD, int32s({2, 2}, {0, 0, 0, 2}), {{opt::mode, fb::MirrorPadMode::SYMMETRIC}}).integers() ==
        Integers{1, 2, 3, 3, 2, 4, 5, 6, 6, 5});
  CHECK_FAILS_WITH(apply(Op::MIRROR_PAD, int32s({2, 2}, {2, 0, 0, 0})), "too short");
}

TEST_CASE("SLICE checks its bounds, and DYNAMIC_UPDATE_SLICE moves its start to fit") {
  const auto apply = [](Op op, const Array& a, const Array& b) {
    return SingleOp(op).input(counting({4})).input(a).input(b).run();
  };
  CHECK(apply(Op::SLICE, list_of({2}), list_of({-1})) == list_of({3, 4}));
  CHECK_FAILS_WITH(apply(Op::SLICE, list_of({2}), list_of({3})), "do not fit");
  CHECK(apply(Op::DYNAMIC_UPDATE_SLICE, list_of({8, 9}), list_of({7})) == list_of({1, 2, 8, 9}));
}

TEST_CASE("blocks of space move to depth or to the batch, and back") {
  const Array deep = int32s({1, 1, 2, 4}, {1, 2, 5, 6, 3, 4, 7, 8});
  CHECK(SingleOp(Op::SPACE_TO_DEPTH, {{opt::block_size, 2}}).input(counting({1, 2, 4, 1})).run() == deep);
  CHECK(SingleOp(Op::DEPTH_TO_SPACE, {{opt::block_size, 2}}).input(deep).run() == counting({1, 2, 4, 1}));
  const auto move = [](Op op, const Array& data, int32_t block) {
    return SingleOp(op).input(data).constant(list_of({block})).constant(int32s({1, 2}, {1, 0})).run();
  };
  const Array image = quantized(DType::INT8, {1, 3, 1}, 1, -5, {1, 2, 3});
  const Array batched = quantized(DType::INT8, {2, 2, 1}, 1, -5, {-5, 2, 1, 3});
  CHECK(move(Op::SPACE_TO_BATCH_ND, image, 2) == batched);
  CHECK(move(Op::BATCH_TO_SPACE_ND, batched, 2) == image);
  CHECK_FAILS_WITH(move(Op::BATCH_TO_SPACE_ND, batched, 0), "is invalid for input");
}

TEST_CASE("FILL, ONE_HOT, WHERE and EMBEDDING_LOOKUP make their elements") {
  CHECK(SingleOp(Op::FILL).input(list_of({2})).input(int32s({}, {7})).run() == list_of({7, 7}));
  SingleOp one_hot(Op::ONE_HOT, {{opt::axis, -1}});
  one_hot.input(list_of({1, 2, 0})).constant(int32s({}, {2})).input(int32s({}, {9})).input(int32s({}, {1}));
  CHECK(one_hot.run() == int32s({3, 2}, {1, 9, 1, 1, 9, 1}));
  CHECK(SingleOp(Op::WHERE).input(floats({2, 2}, {-0.F, 3, 1, 0})).output(DType::INT64).run().integers() ==
        Integers{0, 1, 1, 0});
  const auto look_up = [](int32_t row) {
    const Array table = Array::of_integers({DType::INT8, {2, 2}, {{1, 0.5}, {0, 0}}}, {1, 2, 3, -4});
    return SingleOp(Op::EMBEDDING_LOOKUP).input(list_of({row})).constant(table).output(DType::FLOAT32).run();
  };
  CHECK(look_up(1) == floats({1, 2}, {1.5, -2}));
  CHECK_FAILS_WITH(look_up(2), "index 2 is outside");
}

TEST_CASE("DENSIFY expands compressed rows and checks every index") {
  const auto densify = [](const std::vector<int32_t>& segments, const std::vector<int32_t>& indices) {
    SingleOp op(Op::DENSIFY);
    op.constant({{DType::FLOAT32, {2, 3}}, floats({2}, {7, 8}).data});
    const Sparsity sparsity{{0, 1}, {}, {{false, 2}, {true, 0, {32, segments}, {32, indices}}}};
    op.node().input(0)->annotations = std::make_shared<Annotations>(Annotations{.sparsity = sparsity});
    return op.run();
  };
  CHECK(densify({0, 1, 2}, {2, 0}) == floats({2, 3}, {0, 0, 7, 8, 0, 0}));
  CHECK_FAILS_WITH(densify({0, 1, 2}, {3, 0}), "index 3 is outside");
  CHECK_FAILS_WITH(densify({0, 1}, {2, 0}), "too few segments");
  CHECK_FAILS_WITH(densify({0, 1, 3}, {2, 0}), "outside 2 indices");
  CHECK_FAILS_WITH(densify({0, 1, 3}, {2, 0, 1}), "fewer values");
}

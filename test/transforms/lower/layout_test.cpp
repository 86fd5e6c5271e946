#include <algorithm>

#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "transforms/patterns.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Tensor* moved_input(Sketch& sketch, Random& random, const Shape& shape) {
  return sketch.input(random.type(random.pick({DType::FLOAT32, DType::INT8, DType::UINT8}), shape));
}

// Often quantised unlike the input.
Result moved_result(Random& random, const Tensor* x) {
  return random.coin() ? Result::like(x) : Result(x->dtype(), random.type(x->dtype(), {}).quant);
}

int any_axis_of(Random& random, const Shape& shape) { return static_cast<int>(random.between(0, shape.rank() - 1)); }

Shape shape_to_move(Random& random, int highest_rank = 4) {
  return random.shape(static_cast<int>(random.between(1, highest_rank)), 6);
}

// The pattern applies to every graph and changes no value, and `holds` for every node afterwards.
void check_layout_lowering(const Pattern& pattern, const RewriteTrial::Build& build,
                           bool (*holds)(const Node&) = nullptr) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    RewriteTrial trial(seed, build);
    const size_t applied = trial.apply({&pattern});
    CAPTURE(pattern.name, seed, trial.reason);
    REQUIRE(applied == 1);
    REQUIRE(trial.difference() == 0);
    for (const Node& node : trial.after.main().nodes())
      REQUIRE((holds != nullptr ? holds(node) : !pattern.concerns(node)));
  }
}

void sketch_pooling(Sketch& sketch, Random& random, Dim height, Dim width, Dim stride_h, int64_t activation) {
  Tensor* x = moved_input(sketch, random, {2, random.between(3, 11), random.between(3, 11), 2});
  sketch.output(sketch.make(random.pick({Op::MAX_POOL_2D, Op::AVERAGE_POOL_2D}), {x},
                            {{opt::filter_height, height},
                             {opt::filter_width, width},
                             {opt::stride_h, stride_h},
                             {opt::stride_w, random.between(1, 5)},
                             {opt::padding, random.pick({Padding::SAME, Padding::VALID})},
                             {opt::fused_activation_function, static_cast<Activation>(activation)}}));
}

}  // namespace

TEST_CASE("Splits become narrow splits or slices, which copy stored values") {
  check_layout_lowering(
      transforms::split_as_tree(),
      [](Sketch& sketch, Random& random) {
        const Dim count = random.pick<Dim>({6, 8, 9, 12, 16});
        Tensor* x = moved_input(sketch, random, {2, count * random.between(1, 2), 3});
        const bool lists_sizes = random.coin();
        const Tensors inputs = lists_sizes
                                   ? Tensors{x, sketch.int32s(Shape(count, x->shape()[1] / count)), sketch.int32(1)}
                                   : Tensors{sketch.int32(-2), x};
        sketch.output(sketch.make_all(lists_sizes ? Op::SPLIT_V : Op::SPLIT, inputs, {{opt::num_splits, count}},
                                      std::vector<Result>(count)));
      },
      [](const Node& node) { return node.op == Op::SPLIT && node.outputs().size() <= 4; });
  check_layout_lowering(transforms::split_as_slices(), [](Sketch& sketch, Random& random) {
    Shape sizes = shape_to_move(random, 7);
    const Shape shape = shape_to_move(random);
    const int axis = any_axis_of(random, shape);
    Dim length = 0;
    for (const Dim size : sizes) length += size;
    sizes[any_axis_of(random, sizes)] = -1;
    Tensor* x = moved_input(sketch, random, shape.with(axis, length));
    std::vector<Result> results(sizes.size());
    for (Result& result : results) result = moved_result(random, x);
    const Tensors parts = sketch.make_all(Op::SPLIT_V, {x, sketch.int32s(sizes), sketch.int32(axis)},
                                          {{opt::num_splits, sizes.size()}}, results);
    for (Tensor* part : parts)
      if (part == parts.back() || random.coin()) sketch.output(part);
  });
}

TEST_CASE("UNPACK, PACK and EXPAND_DIMS become operators that keep the rank, and RESHAPE") {
  check_layout_lowering(transforms::unpack_as_split(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, shape_to_move(random));
    const int axis = any_axis_of(random, x->shape());
    const Dim count = x->shape()[axis];
    sketch.output(sketch.make_all(Op::UNPACK, {x}, {{opt::num, count}, {opt::axis, axis}}, std::vector<Result>(count)));
  });
  check_layout_lowering(transforms::pack_as_concatenation(), [](Sketch& sketch, Random& random) {
    Tensors parts{moved_input(sketch, random, shape_to_move(random).without(0))};
    while (random.coin()) parts.push_back(sketch.input(parts[0]->type));
    const int64_t axis = random.between(-1, parts[0]->rank());
    sketch.output(sketch.make(Op::PACK, parts, {{opt::values_count, parts.size()}, {opt::axis, axis}}));
  });
  check_layout_lowering(transforms::squeeze_as_reshape(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, shape_to_move(random));
    sketch.output(sketch.make(Op::EXPAND_DIMS, {x, sketch.int32(random.between(-1, x->rank()))}));
  });
  check_layout_lowering(transforms::squeeze_as_reshape(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, shape_to_move(random).with_inserted(0, 1).with_inserted(0, 2));
    sketch.output(sketch.make(Op::SQUEEZE, {x}, {{opt::squeeze_dims, random.coin() ? Shape{1} : std::vector<Dim>{}}}));
  });
}

TEST_CASE("A long CONCATENATION becomes a tree that rescales each value once") {
  check_layout_lowering(
      transforms::concatenation_as_tree(),
      [](Sketch& sketch, Random& random) {
        const DType dtype = random.pick({DType::FLOAT32, DType::UINT8});
        Tensors parts(random.pick({6, 7, 11, 27}));
        for (Tensor*& part : parts) part = sketch.input(random.type(dtype, {2, random.pick<Dim>({1, 1, 2, 3, 40})}));
        sketch.output(sketch.make(Op::CONCATENATION, parts, {{opt::axis, -1}}, moved_result(random, parts[0])));
      },
      [](const Node& node) { return node.inputs().size() >= 2 && node.inputs().size() <= 5; });
}

TEST_CASE("Every form of slicing becomes plain slices") {
  check_layout_lowering(
      transforms::strided_slice_as_slices(),
      [](Sketch& sketch, Random& random) {
        Tensor* x = moved_input(sketch, random, shape_to_move(random));
        Integers begin, end, steps;
        for (const Dim length : x->shape()) {
          steps.push_back(random.pick({1, 1, 2, 3, 4, -1, -2}));
          begin.push_back(random.between(0, length - 1));
          end.push_back(steps.back() > 0 ? random.between(begin.back() + 1, length) : -length - 1);
        }
        const Settings masks{{opt::begin_mask, random.between(0, 15)},
                             {opt::end_mask, random.between(0, 15)},
                             {opt::shrink_axis_mask, random.pick({0, 0, 1, 6})}};
        sketch.output(sketch.make(Op::STRIDED_SLICE,
                                  {x, sketch.int32s(begin), sketch.int32s(end), sketch.int32s(steps)}, masks,
                                  moved_result(random, x)));
      },
      [](const Node& node) { return node.op != Op::STRIDED_SLICE && node.output()->rank() <= 4; });
  check_layout_lowering(
      transforms::explicit_slice(),
      [](Sketch& sketch, Random& random) {
        Tensor* x = moved_input(sketch, random, {4, 5});
        Tensor* begin = sketch.int32s({random.between(0, 3), 1});
        sketch.output(sketch.make(Op::SLICE, {x, begin, sketch.int32s({-1, 2})}, {}, moved_result(random, x)));
      },
      [](const Node& node) { return node.op != Op::SLICE || node.input(2)->value().integers()[0] > 0; });
  check_layout_lowering(transforms::reverse_as_slices(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, random.shape(static_cast<int>(random.between(1, 6)), 3));
    sketch.output(sketch.make(Op::REVERSE_V2, {x, sketch.int32s({any_axis_of(random, x->shape())})}));
  });
  check_layout_lowering(transforms::gather_as_slices(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, shape_to_move(random));
    const int axis = any_axis_of(random, x->shape());
    const Shape shape = random.shape(static_cast<int>(random.between(0, 2)), 3);
    Integers places(shape.elements());
    for (Dim& place : places) place = random.between(0, x->shape()[axis] - 1);
    sketch.output(sketch.gather(x, sketch.int32s(places, shape), axis));
  });
}

TEST_CASE("A GATHER of many overlapping frames takes few copies") {
  check_layout_lowering(transforms::gather_as_slices(), [](Sketch& sketch, Random& random) {
    const Shape frames{random.between(65, 80), random.between(4, 6)};
    const Dim hop = random.between(1, 3);
    Integers places;
    for (Dim i = 0; i < frames.elements(); ++i) places.push_back(i / frames[1] * hop + i % frames[1]);
    Tensor* x = moved_input(sketch, random, {2, places.back() + random.between(1, 3), 2});
    sketch.output(sketch.gather(x, sketch.int32s(places, frames), 1));
  });
}

TEST_CASE("Nearest resizing, mirror padding and tiling become copies") {
  check_layout_lowering(transforms::nearest_resize_as_copies(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, random.shape(4, 6));
    const Integers size{x->shape()[1] * random.between(1, 7), random.between(1, 12)};
    const Settings options{{opt::align_corners, random.coin()}, {opt::half_pixel_centers, random.coin()}};
    sketch.output(sketch.make(Op::RESIZE_NEAREST_NEIGHBOR, {x, sketch.int32s(size)}, options, moved_result(random, x)));
  });
  check_layout_lowering(transforms::mirror_pad_as_slices(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, shape_to_move(random, 3));
    const bool reflects = random.coin();
    Integers margins;
    for (int i = 0; i < 2 * x->rank(); ++i)
      margins.push_back(random.between(0, x->shape()[i / 2] - (reflects ? 1 : 0)));
    const auto mode = reflects ? fb::MirrorPadMode::REFLECT : fb::MirrorPadMode::SYMMETRIC;
    sketch.output(sketch.make(Op::MIRROR_PAD, {x, sketch.int32s(margins, {x->rank(), 2})}, {{opt::mode, mode}}));
  });
  check_layout_lowering(transforms::tile_as_concatenation(), [](Sketch& sketch, Random& random) {
    Tensor* x = moved_input(sketch, random, {random.between(1, 3), 1});
    const Shape sizes = random.shape(2, 30);
    sketch.output(random.coin()
                      ? sketch.make(Op::TILE, {x, sketch.int32s(sizes)})
                      : sketch.make(Op::BROADCAST_TO, {x, sketch.int32s(sizes.with_inserted(1, x->shape()[0]))}));
  });
}

TEST_CASE("Poolings lose the gaps between their windows") {
  check_layout_lowering(transforms::one_cell_pool_as_slices(), [](Sketch& sketch, Random& random) {
    sketch_pooling(sketch, random, 1, 1, random.between(1, 4), 0);
  });
  check_layout_lowering(
      transforms::pool_without_gaps(),
      [](Sketch& sketch, Random& random) {
        const Shape sizes = random.shape(3, 3);
        sketch_pooling(sketch, random, sizes[0], sizes[1], sizes[0] + sizes[2], random.between(0, 3));
      },
      [](const Node& node) {
        return !node.options.has(opt::stride_h) ||
               (node.options[opt::stride_h] == 1 && node.options[opt::stride_w] <= node.options[opt::filter_width]);
      });
}

TEST_CASE("Layout lowerings say why they decline") {
  const auto reason_for_reversing = [](const Shape& shape) {
    RewriteTrial trial(0, [&](Sketch& sketch, Random& /*random*/) {
      sketch.output(sketch.make(Op::REVERSE_V2, {sketch.input({DType::FLOAT32, shape}), sketch.int32s({0})}));
    });
    CHECK(trial.apply({&transforms::reverse_as_slices()}) == 0);
    return trial.reason;
  };
  CHECK(reason_for_reversing({67}).ends_with("the limit is 64"));
  CHECK(reason_for_reversing({dynamic_dim}).ends_with("--input-shape"));
}

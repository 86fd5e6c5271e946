#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "transforms/patterns.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

void check_float_lowering(const Pattern& pattern, double tolerance, const RewriteTrial::Build& build) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    RewriteTrial trial(seed, build);
    const size_t rewrites = trial.apply({&pattern});
    CAPTURE(pattern.name, seed, trial.reason, operator_names(trial.before.main()), operator_names(trial.after.main()));
    REQUIRE(rewrites == 1);
    REQUIRE(trial.difference() <= tolerance);
  }
}

Tensor* float_input(Sketch& s, const Shape& shape) { return s.input({DType::FLOAT32, shape}); }

Tensor* float_constant(Sketch& s, Random& r, const Shape& shape) {
  return s.constant(r.array({DType::FLOAT32, shape}));
}

Shape shape_of_rank(Random& r, int least, int most) { return r.shape(static_cast<int>(r.between(least, most)), 4); }

// A shape that broadcasts to the given one.
Shape thinned(Random& r, const Shape& shape) {
  Shape thin(shape.begin() + r.between(0, shape.rank() - 1), shape.end());
  for (Dim& size : thin) size = r.coin() ? 1 : size;
  return thin;
}

// Either may broadcast, and either may be constant.
Tensors operand_pair(Sketch& s, Random& r) {
  const Shape shape = shape_of_rank(r, 1, 4);
  Tensors pair{float_input(s, thinned(r, shape))};
  const Shape other = thinned(r, shape);
  pair.push_back(r.coin() ? float_input(s, other) : float_constant(s, r, other));
  if (r.coin()) std::swap(pair[0], pair[1]);
  return pair;
}

RewriteTrial::Build unary_of(Op op) {
  return [op](Sketch& s, Random& r) { s.output(s.make(op, {float_input(s, shape_of_rank(r, 1, 4))})); };
}

RewriteTrial::Build binary_of(Op op) {
  return [op](Sketch& s, Random& r) { s.output(s.make(op, operand_pair(s, r))); };
}

RewriteTrial::Build reduction_of(Op op) {
  return [op](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 1, 5);
    Integers axes(r.between(1, 3));
    for (int64_t& axis : axes) axis = r.between(-shape.rank(), shape.rank() - 1);
    s.output(s.make(op, {float_input(s, shape), s.int32s(axes)}, {{opt::keep_dims, r.coin()}}));
  };
}

Settings some_activation(Random& r) {
  return {{opt::fused_activation_function, r.pick({Activation::NONE, Activation::RELU, Activation::RELU6})}};
}

}  // namespace

TEST_CASE("float arithmetic from ADD and MUL gives the same results") {
  check_float_lowering(transforms::sub_as_add(), 0, [](Sketch& s, Random& r) {
    const Tensors pair = operand_pair(s, r);
    s.output(s.make(Op::SUB, pair, some_activation(r)));
  });
  check_float_lowering(transforms::div_as_mul(), 1e-5, [](Sketch& s, Random& r) {
    const auto divisor = static_cast<float>(r.real(0.5, 9));
    const Tensors pair{float_input(s, r.shape(2).with(1, 2)), s.floats({divisor, -3}, {2})};
    s.output(s.make(Op::DIV, pair, some_activation(r)));
  });
  check_float_lowering(transforms::neg_as_mul(), 0, unary_of(Op::NEG));
  check_float_lowering(transforms::abs_as_leaky_relu(), 0, unary_of(Op::ABS));
  check_float_lowering(transforms::square_as_mul(), 0, unary_of(Op::SQUARE));
  check_float_lowering(transforms::square_as_mul(), 0, binary_of(Op::SQUARED_DIFFERENCE));
}

TEST_CASE("a divisor without a reciprocal is declined") {
  for (const float divisor : {0.0F, 1e-44F, 3e38F}) {
    RewriteTrial trial(0, [&](Sketch& s, Random&) {
      s.output(s.make(Op::DIV, {float_input(s, {2}), s.scalar(divisor)}));
    });
    CHECK(trial.apply({&transforms::div_as_mul()}) == 0);
    CHECK(trial.reason.find("reciprocal") != std::string::npos);
  }
}

TEST_CASE("activations from simpler ones give the same results") {
  check_float_lowering(transforms::prelu_from_relu(), 0, [](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 1, 4);
    s.output(s.make(Op::PRELU, {float_input(s, shape), float_constant(s, r, thinned(r, shape))}));
  });
  check_float_lowering(transforms::hard_swish_from_relu6(), 1e-6, unary_of(Op::HARD_SWISH));
  check_float_lowering(transforms::tanh_from_logistic(), 1e-6, unary_of(Op::TANH));
  for (const Op op : {Op::RELU_N1_TO_1, Op::RELU_0_TO_1}) {
    check_float_lowering(transforms::clamp_from_relu6(), 1e-6, unary_of(op));
    check_float_lowering(transforms::clamp_from_extremes(), 0, unary_of(op));
  }
  check_float_lowering(transforms::softmax_beta_as_mul(), 1e-5, [](Sketch& s, Random& r) {
    Tensor* x = float_input(s, shape_of_rank(r, 1, 4));
    s.output(s.make(Op::SOFTMAX, {x}, {{opt::beta, r.real(0.1, 3)}}));
  });
}

TEST_CASE("reordered, reshaped and repeated operands give the same results") {
  const auto combine = [](Sketch& s, Random& r, const Tensors& pair) {
    const Op op = r.pick({Op::ADD, Op::MUL});
    s.output(s.make(op, pair, some_activation(r)));
  };
  check_float_lowering(transforms::swap_operands(), 0, [&](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 1, 4);
    combine(s, r, {float_constant(s, r, thinned(r, shape)), float_input(s, shape)});
  });
  check_float_lowering(transforms::equalize_ranks(), 0, [&](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 1, 3);
    combine(s, r, {float_input(s, thinned(r, shape)), float_input(s, shape.with_inserted(0, 2))});
  });
  check_float_lowering(transforms::broadcast_by_concatenation(), 0, [&](Sketch& s, Random& r) {
    combine(s, r, {float_constant(s, r, {r.between(2, 11), 1}), float_input(s, {r.between(1, 5)})});
  });
  check_float_lowering(transforms::compute_constant_parts(), 0, [](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 1, 4);
    const auto axis = static_cast<int>(r.between(0, shape.rank() - 1));
    s.output(s.concatenate({float_constant(s, r, shape.with(axis, r.between(1, 9))), float_input(s, shape)}, axis));
  });
}

TEST_CASE("explicit padding gives the same results, also where it is wider than the input") {
  check_float_lowering(transforms::pad_by_concatenation(), 0, [](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 1, 5);
    Integers margins(2 * shape.size());
    for (int64_t& margin : margins) margin = r.pick({0, 0, 0, 1, 2, 7});
    Tensors inputs{float_input(s, shape), s.int32s(margins, {shape.rank(), 2})};
    if (r.coin()) inputs.push_back(s.scalar(-2.5F));
    s.output(s.make(inputs.size() == 2 ? Op::PAD : Op::PADV2, inputs));
  });
  check_float_lowering(transforms::uneven_padding_as_pad(), 1e-4, [](Sketch& s, Random& r) {
    const bool depthwise = r.coin();
    const Tensors inputs{float_input(s, {1, r.between(1, 6), r.between(1, 6), 2}),
                         float_constant(s, r, {depthwise ? 1 : 2, r.pick({2, 4}), r.between(1, 3), 2}),
                         float_constant(s, r, {2})};
    Settings settings{{opt::padding, Padding::SAME},
                      {opt::stride_h, 1},
                      {opt::stride_w, r.between(1, 3)},
                      {opt::dilation_h_factor, r.pick({1, 3})}};
    if (depthwise) settings.emplace_back(opt::depth_multiplier, 1);
    s.output(s.make(depthwise ? Op::DEPTHWISE_CONV_2D : Op::CONV_2D, inputs, settings));
  });
}

TEST_CASE("pools give the results of reductions and extremes") {
  check_float_lowering(transforms::reduction_as_pool(), 1e-5, reduction_of(Op::MEAN));
  check_float_lowering(transforms::reduction_as_pool(), 0, reduction_of(Op::REDUCE_MAX));
  check_float_lowering(transforms::reduction_as_pool(), 0, reduction_of(Op::REDUCE_MIN));
  check_float_lowering(transforms::sum_as_pool(), 1e-4, reduction_of(Op::SUM));
  for (const Op op : {Op::MAXIMUM, Op::MINIMUM}) {
    check_float_lowering(transforms::extreme_as_pool(), 0, binary_of(op));
    check_float_lowering(transforms::extreme_as_pool(), 0, [&](Sketch& s, Random& r) {
      s.output(s.make(op, {float_input(s, r.shape(2)), s.scalar(0)}));
    });
  }
}

TEST_CASE("operators on merged axes give the same results") {
  const Pattern& merge = transforms::merge_axes();
  check_float_lowering(merge, 0, [](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 5, 6);
    Integers order;
    for (int axis = 0; axis < shape.rank(); ++axis) order.insert(order.begin() + r.between(0, axis), axis);
    s.output(s.make(Op::TRANSPOSE, {float_input(s, shape), s.int32s(order)}));
  });
  check_float_lowering(merge, 0, [](Sketch& s, Random& r) {
    const Shape shape = r.shape(5, 3);
    s.output(s.make(Op::MUL, {float_input(s, shape), float_input(s, thinned(r, shape.without(0).without(0)))}));
  });
  check_float_lowering(merge, 0, [](Sketch& s, Random& r) {
    const Shape shape = r.shape(5, 3);
    Integers begins;
    Integers sizes;
    for (const Dim size : shape) {
      begins.push_back(r.between(0, size - 1));
      sizes.push_back(r.pick({-1, 1}));
    }
    s.output(s.make(Op::SLICE, {float_input(s, shape), s.int32s(begins), s.int32s(sizes)}));
  });
  check_float_lowering(merge, 1e-6, [](Sketch& s, Random& r) {
    Tensor* x = float_input(s, r.shape(5, 3));
    const auto axis = static_cast<int>(r.between(-5, 4));
    const Op op = r.pick({Op::CONCATENATION, Op::ARG_MAX, Op::SOFTMAX, Op::RELU6});
    if (op == Op::CONCATENATION) return s.output(s.concatenate({x, float_input(s, x->shape())}, axis));
    if (op == Op::ARG_MAX) return s.output(s.arg_max(x, axis));
    s.output(op == Op::SOFTMAX ? s.make(op, {x}, {{opt::beta, 1.0F}}) : s.make(op, {x}));
  });
  check_float_lowering(transforms::merge_axes_of_producer(), 0, [](Sketch& s, Random& r) {
    const Shape shape = r.shape(5, 3);
    s.output(s.reshape(s.make(Op::RELU, {float_input(s, shape)}), {shape.elements()}));
  });
}

TEST_CASE("regrouped blocks and matrices give the same results") {
  check_float_lowering(transforms::blocks_as_transpose(), 0, [](Sketch& s, Random& r) {
    const Dim block = r.between(2, 3);
    const Shape n = r.shape(4, 3);
    const bool spreads = r.coin();
    Tensor* x =
        float_input(s, spreads ? n.with(3, n[3] * block * block) : Shape{n[0], n[1] * block, n[2] * block, n[3]});
    s.output(s.make(spreads ? Op::DEPTH_TO_SPACE : Op::SPACE_TO_DEPTH, {x}, {{opt::block_size, block}}));
  });
  check_float_lowering(transforms::flatten_fully_connected(), 1e-4, [](Sketch& s, Random& r) {
    const Shape shape = shape_of_rank(r, 3, 5);
    const Tensors inputs{float_input(s, shape), float_constant(s, r, {3, shape.back()}), float_constant(s, r, {3})};
    s.output(s.make(Op::FULLY_CONNECTED, inputs, {{opt::keep_num_dims, r.coin()}}));
  });
}

TEST_CASE("upsampling from simpler operators gives the same results") {
  check_float_lowering(transforms::transpose_conv_as_conv(), 1e-4, [](Sketch& s, Random& r) {
    const Shape filter = r.shape(4, 5);
    const Shape stride = r.shape(2, 3);
    const Shape result{r.between(1, 2), filter[1] + r.between(0, 5), filter[2] + r.between(0, 5), filter[0]};
    const Padding padding = r.pick({Padding::SAME, Padding::VALID});
    const auto length = [&](int axis) {
      return ceil_div(result[axis] - (padding == Padding::VALID ? filter[axis] - 1 : 0), stride[axis - 1]);
    };
    Tensors inputs{s.int32s(result), float_constant(s, r, filter),
                   float_input(s, {result[0], length(1), length(2), filter[3]})};
    if (r.coin()) inputs.push_back(float_constant(s, r, {filter[0]}));
    Settings settings = some_activation(r);
    settings.insert(settings.end(), {{opt::padding, padding}, {opt::stride_h, stride[0]}, {opt::stride_w, stride[1]}});
    s.output(s.make(Op::TRANSPOSE_CONV, inputs, settings));
  });
  check_float_lowering(transforms::bilinear_resize_as_blend(), 1e-5, [](Sketch& s, Random& r) {
    const Shape shape = r.shape(4, 4);
    const Dim corner = r.between(0, 1);
    const auto length = [&](int axis) { return (shape[axis] - corner) * r.between(1, 5) + corner; };
    s.output(s.make(Op::RESIZE_BILINEAR, {float_input(s, shape), s.int32s({length(1), length(2)})},
                    {{opt::align_corners, corner}, {opt::half_pixel_centers, corner == 0 && r.coin()}}));
  });
}

TEST_CASE("a clamp from RELU6 keeps the digits of small values") {
  RewriteTrial trial(1, [](Sketch& s, Random&) { s.output(s.make(Op::RELU_N1_TO_1, {float_input(s, {2})})); });
  REQUIRE(trial.apply({&transforms::clamp_from_relu6()}) == 1);
  CHECK(trial.difference({Array::of<float>({2}, {1e-9F, -3e-9F})}) < 1e-15);
}

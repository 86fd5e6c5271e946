// Operators that TIM-VX gets right alone, and wrong among others.
#include "support/catch.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

void check_way_out(std::string_view pattern, std::string_view rules, const RewriteTrial::Build& build,
                   uint64_t seeds = 4) {
  check_lowering("tim-vx", pattern, rules, build, 0, seeds);
}

std::string rules_broken_by(const RewriteTrial::Build& build) { return TargetTrial("tim-vx", 1, build).broken_rules(); }

Tensor* float_input(Sketch& s, Shape shape) { return s.input({DType::FLOAT32, std::move(shape)}); }

Settings window_of(Dim size, Dim stride, Padding padding = Padding::SAME) {
  return {{opt::padding, padding},
          {opt::stride_h, stride},
          {opt::stride_w, stride},
          {opt::filter_height, size},
          {opt::filter_width, size}};
}

Tensor* channels_first(Sketch& s, Shape shape) {
  return s.make(Op::MAX_POOL_2D, {float_input(s, std::move(shape))}, window_of(2, 1));
}

Tensor* largest_along(Sketch& s, Tensor* x, const Integers& axes) {
  return s.make(Op::REDUCE_MAX, {x, s.int32s(axes)});
}

Tensor* stored_like(Sketch& s, Random& r, const Tensor* x) { return s.constant(r.array(x->type)); }

}  // namespace

TEST_CASE("tim-vx: only a RESHAPE reads a result whose rank is inferred wrongly") {
  const auto with_input = [](Sketch& s, Tensor* x) { return s.add(x, s.input(x->type)); };
  check_way_out("gather-by-vector", "inferred-rank", [&](Sketch& s, Random& r) {
    Tensor* index = s.make(Op::REDUCE_MAX, {s.arg_max(float_input(s, {1, 2}), 1), s.int32s({0})});
    s.output(with_input(s, s.gather(float_input(s, {2, 3, 4}), index, static_cast<int>(r.between(0, 2)))));
  });
  check_way_out("gather-without-batches", "inferred-rank", [&](Sketch& s, Random&) {
    s.output(with_input(s, s.make(Op::GATHER, {float_input(s, {2, 4, 3}), s.int32s({3, 0, 1, 1}, {2, 2})},
                                  {{opt::axis, 1}, {opt::batch_dims, 1}})));
  });
  check_way_out("pack-as-concatenation", "inferred-rank", [&](Sketch& s, Random&) {
    s.output(with_input(s, s.make(Op::PACK, {float_input(s, {}), float_input(s, {})}, {{opt::values_count, 2}})));
  });
  const TargetTrial search("tim-vx", 1, [&](Sketch& s, Random&) {
    s.output(
        s.make(Op::MAXIMUM, {s.arg_max(float_input(s, {2, 3, 2, 3, 4}), 4), s.input({DType::INT32, {2, 3, 2, 3}})}));
  });
  CHECK(search.broken_rules() == "inferred-rank");
  CHECK(operator_names(search.after.main()) == "RESHAPE ARG_MAX RESHAPE MAXIMUM");
  CHECK(rules_broken_by([](Sketch& s, Random&) { s.output(s.gather(float_input(s, {2, 3}), s.int32(1), 0)); }).empty());
}

TEST_CASE("tim-vx: a constant meets a channels-first tensor only at rank 4") {
  check_way_out("restore-layout", "inferred-layout", [](Sketch& s, Random& r) {
    Tensor* x = s.make(Op::NEG, {largest_along(s, channels_first(s, {2, 4, 5, 3}), {r.between(0, 2)})});
    s.output(r.coin() ? s.add(x, stored_like(s, r, x)) : s.concatenate({x, stored_like(s, r, x)}, 0));
  });
  for (const Integers& axes : {Integers{}, {1, 2}, {-1}})
    CHECK(rules_broken_by([&](Sketch& s, Random& r) {
            Tensor* x = channels_first(s, {2, 4, 5, 3});
            if (!axes.empty()) x = largest_along(s, x, axes);
            s.output(s.add(x, stored_like(s, r, x)));
          }).empty());
}

TEST_CASE("tim-vx: the slope of a PRELU after an image operator") {
  const auto sloped = [](const Shape& shape, bool is_stored) {
    const TargetTrial trial("tim-vx", 1, [&](Sketch& s, Random& r) {
      Tensor* slope = is_stored ? s.constant(r.array({DType::FLOAT32, shape})) : float_input(s, shape);
      s.output(s.make(Op::PRELU, {channels_first(s, {1, 4, 5, 3}), slope}));
    });
    CHECK(trial.leftovers().empty());
    return cat(trial.broken_rules(), ": ", operator_names(trial.after.main()));
  };
  CHECK(sloped({1, 1, 3}, true) == ": MAX_POOL_2D PRELU");
  CHECK(sloped({3}, true) == "inferred-layout: MAX_POOL_2D PRELU");
  CHECK(sloped({4, 5, 3}, false) == "inferred-layout: MAX_POOL_2D RESHAPE PRELU");
}

TEST_CASE("tim-vx: an axis of size 1 does not move between neighbours") {
  check_way_out("transpose-without-unit-axes", "unit-axes", [](Sketch& s, Random& r) {
    s.output(s.transpose(float_input(s, {7, 5, 1, 4}), r.coin() ? Integers{2, 1, 3, 0} : Integers{1, 3, 0, 2}));
  });
  CHECK(rules_broken_by([](Sketch& s, Random&) {
          s.output(s.transpose(channels_first(s, {1, 4, 5, 3}), {1, 0, 2, 3}));
        }) == "unit-axes");
  check_way_out("pack-as-concatenation", "unit-axes", [](Sketch& s, Random&) {
    s.output(s.make(Op::PACK, {channels_first(s, {2, 1, 5, 3}), float_input(s, {2, 1, 5, 3})},
                    {{opt::values_count, 2}, {opt::axis, 2}}));
  });
  CHECK(rules_broken_by([](Sketch& s, Random&) {
          s.output(s.transpose(channels_first(s, {1, 4, 5, 3}), {0, 3, 1, 2}));
        }).empty());
  CHECK(rules_broken_by([](Sketch& s, Random& r) {
          s.output(s.transpose(s.input(r.type(DType::INT8, {7, 5, 1, 4})), {2, 1, 3, 0}));
        }).empty());
}

TEST_CASE("tim-vx: a tensor that one operator reads twice is copied") {
  for (const Op op : {Op::DIV, Op::BATCH_MATMUL})
    check_way_out("copy-repeated-operand", "same-operands", [&](Sketch& s, Random&) {
      Tensor* x = s.reshape(float_input(s, {9}), {3, 3});
      s.output({s.make(op, {x, x}), s.make(Op::ABS, {x})});
    });
  CHECK(rules_broken_by([](Sketch& s, Random&) {
          Tensor* x = s.reshape(float_input(s, {9}), {3, 3});
          s.output(s.make(Op::SUB, {s.reshape(x, {9, 1}), s.reshape(x, {1, 9})}));
        }) == "same-operands");
}

TEST_CASE("tim-vx: an 8-bit tensor is clamped once") {
  const TargetTrial trial("tim-vx", 1, [](Sketch& s, Random&) {
    Settings settings = window_of(2, 1);
    settings.emplace_back(opt::fused_activation_function, Activation::RELU6);
    Tensor* x = s.make(Op::MAX_POOL_2D, {s.input({DType::UINT8, {1, 4, 4, 2}, Quantization::per_tensor(0.08154F, 75)})},
                       settings);
    s.output({s.make(Op::RELU6, {x}), s.transpose(x, {0, 2, 1, 3})});
  });
  CHECK(trial.broken_rules() == "repeated-clamp");
  CHECK(trial.leftovers().empty());
  CHECK(operator_names(trial.after.main()).find("RELU6") == std::string::npos);
}

TEST_CASE("tim-vx: an 8-bit depthwise convolution of a single value") {
  check_way_out("single-channel-as-conv", "single-value", [](Sketch& s, Random& r) {
    Tensor* x = s.input({DType::INT8, {r.between(1, 3), 1, 1, 1}, Quantization::per_tensor(0.5F, 3)});
    Tensor* filter =
        s.constant(r.array({DType::INT8, {1, r.between(1, 3), 3, 1}, Quantization::per_tensor(0x1p-7F, 0)}));
    Tensor* bias =
        s.constant({{DType::INT32, {1}, Quantization::per_tensor(0x1p-8F, 0)}, Array::of<int32_t>({1}, {45}).data});
    s.output(
        s.make(Op::DEPTHWISE_CONV_2D, {x, filter, bias},
               {{opt::padding, Padding::SAME}, {opt::stride_h, 2}, {opt::stride_w, 1}, {opt::depth_multiplier, 1}}));
  });
}

TEST_CASE("tim-vx: an unpooling has no SCATTER_ND unless the windows overlap") {
  const auto unpooled = [](Dim size, Dim stride, uint64_t seed) {
    TargetTrial trial("tim-vx", seed, [&](Sketch& s, Random& r) {
      const Shape image{r.between(1, 2), r.between(3, 8), r.between(3, 8), r.between(1, 3)};
      Settings settings = window_of(size, stride, r.pick({Padding::SAME, Padding::VALID}));
      settings.emplace_back(opt::include_batch_in_index, true);
      const Tensors pooled = s.custom("MaxPoolWithArgmax", Options("ArgmaxPoolOptions", settings),
                                      {float_input(s, image)}, {DType::FLOAT32, DType::INT32});
      const Dim count = pooled[0]->shape().elements();
      s.output(s.make(Op::SCATTER_ND,
                      {s.reshape(pooled[1], {count, 1}), float_input(s, {count}), s.int32s({image.elements()})}, {},
                      DType::FLOAT32));
    });
    CHECK(trial.leftovers().empty());
    CHECK(trial.difference() == 0);
    return operator_names(trial.after.main()).find("SCATTER_ND") == std::string::npos;
  };
  for (uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    CHECK(unpooled(2, 2, seed));
    CHECK(unpooled(3, 3, seed));
    CHECK(unpooled(2, 3, seed));
  }
  CHECK_FALSE(unpooled(3, 2, 1));
}

TEST_CASE("tim-vx: the extreme of many values is found along short rows") {
  const auto largest = [](const Shape& shape, const Integers& axes) -> RewriteTrial::Build {
    return [=](Sketch& s, Random&) { s.output(largest_along(s, float_input(s, shape), axes)); };
  };
  check_way_out("reduce-in-rows", "long-reduction", largest({32768, 2}, {0}), 1);
  check_way_out("reduce-in-rows", "long-reduction", largest({1, 256, 256, 2}, {1, 2}), 1);
  check_way_out("reduce-in-rows", "long-reduction", largest({2, 256, 256}, {0}), 1);
  CHECK(rules_broken_by(largest({2, 32767, 2}, {1})).empty());
  CHECK(rules_broken_by(largest({2, 65535, 1}, {1})).empty());
  CHECK(rules_broken_by(largest({1, 256, 256, 2}, {3})).empty());
}

TEST_CASE("tim-vx: only a ONE_HOT of floats along an outer axis stays") {
  check_way_out("one-hot-by-comparison", "one-hot-axis", [](Sketch& s, Random&) {
    Tensor* indices = s.arg_max(float_input(s, {2, 5, 3}), 2);
    s.output(s.make(Op::ONE_HOT, {indices, s.int32(3), s.scalar(7), s.scalar(-1)}, {{opt::axis, 1}}, DType::FLOAT32));
  });
  check_way_out("one-hot-by-comparison", "one-hot-type", [](Sketch& s, Random&) {
    Tensor* indices = s.arg_max(float_input(s, {5, 3}), 1);
    s.output(s.make(Op::ONE_HOT, {indices, s.int32(3), s.int32(7), s.int32(-1)}, {{opt::axis, -1}}, DType::INT32));
  });
}

#include <cmath>

#include "ops/activation.hpp"
#include "support/catch.hpp"
#include "support/rewrite_trial.hpp"
#include "transforms/patterns.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Result codes_like(const Tensor* x, Random& r) { return {x->dtype(), r.type(x->dtype(), {}).quant}; }

Tensor* code_image(Sketch& s, Random& r) {
  const DType dtype = r.pick({DType::INT8, DType::UINT8});
  return s.input(r.type(dtype, {1, r.between(4, 9), r.between(4, 9), 24}));
}

Settings any_code_pool(Random& r) {
  return {{opt::padding, r.pick({Padding::SAME, Padding::VALID})},
          {opt::filter_height, r.between(1, 4)},
          {opt::filter_width, r.between(1, 4)},
          {opt::stride_h, r.between(1, 2)},
          {opt::stride_w, r.between(1, 2)},
          {opt::fused_activation_function,
           r.pick({Activation::NONE, Activation::RELU, Activation::RELU6, Activation::RELU_N1_TO_1})}};
}

// Of 60 graphs around one image, at least `fewest` must be rewritten, each as exactly as the pattern says.
void check_code_lowering(const Pattern& pattern, size_t fewest, Tensor* (*build)(Sketch&, Random&, Tensor*)) {
  size_t applied = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    RewriteTrial trial(seed, [&](Sketch& s, Random& r) { s.output(build(s, r, code_image(s, r))); });
    CAPTURE(pattern.name, seed, operator_names(trial.before.subgraphs[0]));
    applied += trial.apply({&pattern});
    CHECK(trial.difference() <= (pattern.exactness == Exactness::exact ? 0 : 1));
  }
  CAPTURE(pattern.name);
  CHECK(applied >= fewest);
}

}  // namespace

TEST_CASE("quantised pooling keeps every quantised value") {
  check_code_lowering(transforms::quantized_average_pool(), 60, [](Sketch& s, Random& r, Tensor* x) {
    return s.make(Op::AVERAGE_POOL_2D, {x}, any_code_pool(r), Result::like(x));
  });
  check_code_lowering(transforms::quantized_average_pool(), 60, [](Sketch& s, Random& r, Tensor* x) {
    const Settings pool = any_code_pool(r);
    return s.make(Op::AVERAGE_POOL_2D, {x}, pool, codes_like(x, r));
  });
  check_code_lowering(transforms::relabel_codes(), 60, [](Sketch& s, Random& r, Tensor* x) {
    const Settings pool = any_code_pool(r);
    return s.make(Op::MAX_POOL_2D, {x}, pool, codes_like(x, r));
  });
}

TEST_CASE("quantised clamps and extremes keep every quantised value") {
  check_code_lowering(transforms::quantized_clamp_as_add(), 58, [](Sketch& s, Random& r, Tensor* x) {
    return s.make(r.pick({Op::RELU, Op::RELU6, Op::RELU_N1_TO_1}), {x});
  });
  check_code_lowering(transforms::rescale_in_float(), 40, [](Sketch& s, Random& r, Tensor* x) {
    const Op op = r.pick({Op::RELU, Op::RELU6, Op::RELU_N1_TO_1, Op::RELU_0_TO_1, Op::QUANTIZE});
    return s.make(op, {x}, {}, codes_like(x, r));
  });
  check_code_lowering(transforms::rescale_in_float(), 60, [](Sketch& s, Random&, Tensor* x) {
    const bool is_signed = x->dtype() == DType::INT8;
    const auto shifted =
        Quantization::per_tensor(x->quant().scale(), x->quant().zero_point() + (is_signed ? 128 : -128));
    return s.make(Op::QUANTIZE, {x}, {}, {is_signed ? DType::UINT8 : DType::INT8, shifted});
  });
  check_code_lowering(transforms::extreme_through_float(), 60, [](Sketch& s, Random& r, Tensor* x) {
    return s.make(r.pick({Op::MAXIMUM, Op::MINIMUM}), {x, s.input(x->type)});
  });
}

TEST_CASE("quantised operators stay within a step in float") {
  check_code_lowering(transforms::through_float(), 55, [](Sketch& s, Random& r, Tensor* x) {
    const Op op = r.pick({Op::RELU_N1_TO_1, Op::HARD_SWISH, Op::GELU, Op::QUANTIZE});
    return s.make(op, {x}, {}, codes_like(x, r));
  });
  check_code_lowering(transforms::through_float(), 60, [](Sketch& s, Random& r, Tensor* x) {
    const Op op = r.pick({Op::ADD, Op::SUB, Op::MUL, Op::PRELU});
    const float scale = std::ldexp(x->quant().scale(), static_cast<int>(r.between(-13, 2)));
    Tensor* other = s.input({x->dtype(), {24}, Quantization::per_tensor(scale, 3)});
    return s.make(op, {x, other}, {}, codes_like(x, r));
  });
  check_code_lowering(transforms::through_float(), 60, [](Sketch& s, Random& r, Tensor* x) {
    const int64_t lowest = ops::range_of(x->dtype()).min;
    if (r.coin())
      return s.make(Op::L2_NORMALIZATION, {x}, {}, {x->dtype(), Quantization::per_tensor(0x1p-7F, lowest + 128)});
    return s.make(Op::SOFTMAX, {x}, {{opt::beta, r.real(0.5, 2)}},
                  {x->dtype(), Quantization::per_tensor(0x1p-8F, lowest)});
  });
  check_code_lowering(transforms::requantize_parts(), 20, [](Sketch& s, Random& r, Tensor* x) {
    if (x->dtype() == DType::INT8) return s.concatenate({x, x}, 1);
    Tensor* other = s.input(r.type(x->dtype(), x->shape()));
    return s.make(Op::CONCATENATION, {x, other}, {{opt::axis, 1}}, codes_like(x, r));
  });
}

TEST_CASE("the parts of a uint8 CONCATENATION are rescaled exactly, where an offset allows it") {
  size_t applied = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    RewriteTrial trial(seed, [](Sketch& s, Random& r) {
      const Tensors parts{s.input(r.type(DType::UINT8, {900})), s.input(r.type(DType::UINT8, {700}))};
      s.output(s.make(Op::CONCATENATION, parts, {}, codes_like(parts[0], r)));
    });
    applied += trial.apply({&transforms::rescale_parts_in_float()});
    CAPTURE(seed);
    CHECK(trial.difference() == 0);
  }
  CHECK(applied >= 50);
}

TEST_CASE("L2 normalisation is built from a sum") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    RewriteTrial trial(seed, [](Sketch& s, Random& r) {
      Tensor* x = s.input({DType::FLOAT32, r.shape(static_cast<int>(r.between(1, 4)))});
      s.output(s.make(Op::L2_NORMALIZATION, {s.mul(x, s.scalar(r.pick({1.0F, 1e-7F, 0.0F})))}));
    });
    CAPTURE(seed);
    REQUIRE(trial.apply({&transforms::l2_normalization_from_sum()}) == 1);
    CHECK(trial.difference() <= 1e-6);
  }
}

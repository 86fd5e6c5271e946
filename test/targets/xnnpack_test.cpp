#include "support/catch.hpp"
#include "support/target_trial.hpp"
#include "targets/target_file.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using XnnGraph = Tensor* (*)(Sketch&);

TargetTrial xnn_trial(XnnGraph graph, bool exact = false) {
  TransformOptions options;
  options.exact = exact;
  return {"xnnpack", 0, [&](Sketch& s, Random&) { s.output(graph(s)); }, options};
}

Tensor* xnn_floats(Sketch& s, const Shape& shape = {1, 4, 4, 2}) { return s.input({DType::FLOAT32, shape}); }

Tensor* xnn_codes(Sketch& s, float scale, DType dtype = DType::INT8) {
  return s.input({dtype, {1, 4, 4, 2}, Quantization::per_tensor(scale, 1)});
}

Result xnn_scaled(float scale, int64_t zero_point = 0) {
  return {DType::INT8, Quantization::per_tensor(scale, zero_point)};
}

Tensor* xnn_weights(Sketch& s, const Type& type) { return s.constant(Random(1).array(type)); }

Settings xnn_window(Dim stride) {
  return {{opt::padding, Padding::SAME}, {opt::stride_h, stride}, {opt::stride_w, stride}};
}

Tensor* xnn_pool(Sketch& s, Op op, Tensor* x, Dim stride, const Result& result = {}) {
  Settings settings = xnn_window(stride);
  settings.insert(settings.end(), {{opt::filter_height, 2}, {opt::filter_width, 2}});
  return s.make(op, {x}, settings, result);
}

Tensor* xnn_strided(Sketch& s, Dim end, Dim stride, const Settings& masks = {}) {
  return s.make(Op::STRIDED_SLICE, {xnn_floats(s, {6, 2}), s.int32s({1, 0}), s.int32s({end, 2}), s.int32s({stride, 1})},
                masks);
}

Tensor* xnn_split(Sketch& s, int parts) {
  return s
      .make_all(Op::SPLIT, {s.int32(-1), xnn_floats(s, {1, 2, 2, 15})}, {{opt::num_splits, parts}},
                std::vector<Result>(parts))
      .back();
}

Tensor* xnn_quantized_product(Sketch& s, const Quantization& weights, Tensor* bias = nullptr) {
  return s.make(Op::FULLY_CONNECTED, {xnn_codes(s, 0.5F), xnn_weights(s, {DType::INT8, {3, 2}, weights}), bias}, {},
                xnn_scaled(1));
}

Tensor* xnn_softmax(Sketch& s) {
  return s.make(Op::SOFTMAX, {xnn_codes(s, 0.1F)}, {{opt::beta, 1.0}}, xnn_scaled(0x1p-8F, -128));
}

// With a static input, inference refuses negative amounts before any rule sees them.
Tensor* xnn_cropping_pad(Sketch& s) {
  Tensor* amounts = s.int32s({0, 0, 1, 0}, {2, 2});
  Tensor* padded = s.make(Op::PAD, {xnn_floats(s, {dynamic_dim, 4}), amounts});
  amounts->data = Array::of<int32_t>({2, 2}, {0, 0, -1, 2}).data;
  return padded;
}

Tensor* xnn_sparse_input(Sketch& s) {
  Tensor* x = xnn_floats(s);
  Tensor* y = s.make(Op::ABS, {x});
  x->annotations = std::make_shared<const Annotations>(Annotations{.sparsity = Sparsity{}});
  return y;
}

struct XnnExample {
  std::string rules;
  XnnGraph graph;
};

// clang-format off
std::vector<XnnExample> mendable_on_xnnpack() {
  return {
      {"float-only", xnn_softmax},
      {"float-only", [](Sketch& s) { return xnn_pool(s, Op::AVERAGE_POOL_2D, xnn_codes(s, 0.1F), 2); }},
      {"float-only", [](Sketch& s) { return s.make(Op::RELU6, {xnn_codes(s, 0.1F)}); }},
      {"float-only pool-stride", [](Sketch& s) { return xnn_pool(s, Op::AVERAGE_POOL_2D, xnn_codes(s, 0.1F), 3); }},
      {"one-type", [](Sketch& s) { return s.make(Op::QUANTIZE, {xnn_codes(s, 0.1F, DType::UINT8)}, {}, xnn_scaled(0.1F, -127)); }},
      {"same-quantization", [](Sketch& s) { return xnn_pool(s, Op::MAX_POOL_2D, xnn_codes(s, 0.1F), 2, xnn_scaled(1)); }},
      {"add-scales", [](Sketch& s) { return s.add(xnn_codes(s, 1), xnn_codes(s, 0x1p-11F)); }},
      {"mul-scales", [](Sketch& s) { return s.mul(xnn_codes(s, 1), xnn_codes(s, 0x1p-17F)); }},
      {"requantize-scales", [](Sketch& s) { return s.make(Op::QUANTIZE, {xnn_codes(s, 1)}, {}, xnn_scaled(0x1p-8F)); }},
      {"slope-scales", [](Sketch& s) { return s.make(Op::LEAKY_RELU, {xnn_codes(s, 1)}, {{opt::alpha, 0.001}}); }},
      {"softmax-beta", [](Sketch& s) { return s.make(Op::SOFTMAX, {xnn_floats(s)}, {{opt::beta, 2.0}}); }},
      {"split-outputs", [](Sketch& s) { return xnn_split(s, 5); }},
      {"concat-inputs", [](Sketch& s) { return s.concatenate(Tensors(6, xnn_floats(s)), 3); }},
      {"slice-size", [](Sketch& s) { return s.make(Op::SLICE, {xnn_floats(s, {5}), s.int32s({1}), s.int32s({-1})}); }},
      {"slice-strides", [](Sketch& s) { return xnn_strided(s, 6, 2); }},
      {"slice-masks", [](Sketch& s) { return xnn_strided(s, 2, 1, {{opt::shrink_axis_mask, 1}}); }},
      {"slice-bounds", [](Sketch& s) { return xnn_strided(s, 9, 1); }},
      {"new-shape", [](Sketch& s) { return s.reshape(xnn_floats(s), {-1}); }},
      {"reduce-axes", [](Sketch& s) { return s.make(Op::SUM, {xnn_floats(s), s.int32s({3, 1, -1})}); }},
      {"reduce-axes-rank", [](Sketch& s) { return s.make(Op::MEAN, {xnn_floats(s), s.int32s({1, 2}, {1, 2})}); }},
      {"operator", [](Sketch& s) { return s.make(Op::L2_NORMALIZATION, {xnn_floats(s)}); }},
  };
}

std::vector<XnnExample> refused_by_xnnpack() {
  return {
      {"type", [](Sketch& s) { return s.make(Op::ABS, {s.input({DType::INT32, {3}})}); }},
      {"signed-only", [](Sketch& s) { return s.make(Op::ELU, {xnn_codes(s, 1, DType::UINT8)}); }},
      {"static-shape", [](Sketch& s) { return s.make(Op::ABS, {xnn_floats(s, {2, dynamic_dim})}); }},
      {"not-empty", [](Sketch& s) { return s.make(Op::ABS, {xnn_floats(s, {0, 2})}); }},
      {"rank", [](Sketch& s) { return s.make(Op::ABS, {xnn_floats(s, Shape(7, 2))}); }},
      {"not-scalar", [](Sketch& s) { return s.concatenate({xnn_floats(s, {}), xnn_floats(s, {})}, 0); }},
      {"activation", [](Sketch& s) { return s.make(Op::ADD, {xnn_floats(s), xnn_floats(s)}, {{opt::fused_activation_function, Activation::TANH}}); }},
      {"concat-activation", [](Sketch& s) { return s.make(Op::CONCATENATION, {xnn_floats(s), xnn_floats(s)}, {{opt::fused_activation_function, Activation::RELU}}); }},
      {"constant-parameters", [](Sketch& s) { return s.make(Op::PAD, {xnn_floats(s, {2}), s.constant(Array::of<int64_t>({1, 2}, {1, 1}))}); }},
      {"constant-weights", [](Sketch& s) { return s.make(Op::PRELU, {xnn_floats(s), xnn_floats(s)}); }},
      {"bias", [](Sketch& s) { return s.make(Op::CONV_2D, {xnn_floats(s), xnn_weights(s, {DType::FLOAT32, {3, 1, 1, 2}}), nullptr}, xnn_window(1)); }},
      {"depth-multiplier", [](Sketch& s) { return s.make(Op::DEPTHWISE_CONV_2D, {xnn_floats(s), xnn_weights(s, {DType::FLOAT32, {1, 1, 1, 2}}), s.floats({1, 2}, {2})}, xnn_window(1)); }},
      {"deconvolution", [](Sketch& s) { return s.make(Op::TRANSPOSE_CONV, {s.int32s({1, 8, 8, 3}), xnn_weights(s, {DType::FLOAT32, {3, 1, 1, 2}}), xnn_floats(s)}, xnn_window(2)); }},
      {"weight-scales", [](Sketch& s) { return xnn_quantized_product(s, Quantization::per_tensor(512, 0)); }},
      {"weight-quantization", [](Sketch& s) { return xnn_quantized_product(s, Quantization::per_tensor(1, 3)); }},
      {"bias-type", [](Sketch& s) { return xnn_quantized_product(s, Quantization::per_tensor(1, 0), s.int32s({1, 2, 3})); }},
      {"weight-type", [](Sketch& s) { return s.make(Op::BATCH_MATMUL, {xnn_floats(s, {3, 4}), xnn_codes(s, 1)}); }},
      {"weight-format", [](Sketch& s) { return s.make(Op::FULLY_CONNECTED, {xnn_floats(s, {1, 2}), xnn_floats(s, {3, 2})}, {{opt::weights_format, fb::FullyConnectedOptionsWeightsFormat{1}}}); }},
      {"leaky-alpha", [](Sketch& s) { return s.make(Op::LEAKY_RELU, {xnn_floats(s)}, {{opt::alpha, 0.0}}); }},
      {"pad-amounts", xnn_cropping_pad},
      {"dense", xnn_sparse_input},
      {"block-size", [](Sketch& s) { return s.make(Op::DEPTH_TO_SPACE, {xnn_floats(s)}, {{opt::block_size, 1}}); }},
  };
}
// clang-format on

}  // namespace

TEST_CASE("what breaks a rule of XNNPACK is lowered until it fits") {
  for (const auto& [rules, graph] : mendable_on_xnnpack()) {
    CAPTURE(rules);
    TargetTrial trial = xnn_trial(graph);
    CHECK(trial.broken_rules() == rules);
    INFO(trial.leftovers());
    CHECK(trial.leftovers().empty());
    CHECK(trial.difference() <= (trial.used("through-float") ? 1 : 1e-5));
    CHECK(trial.is_settled());
  }
}

TEST_CASE("XNNPACK's other rules name what they refuse") {
  for (const auto& [rule, graph] : refused_by_xnnpack()) {
    CAPTURE(rule);
    const std::string broken = xnn_trial(graph).broken_rules();
    CAPTURE(broken);
    CHECK(cat(" ", broken, " ").find(cat(" ", rule, " ")) != std::string::npos);
  }
}

TEST_CASE("an exact conversion leaves a quantised softmax off XNNPACK") {
  const TargetTrial trial = xnn_trial(xnn_softmax, true);
  CHECK(trial.done.rewrites.empty());
  CHECK(trial.leftovers().find("--exact") != std::string::npos);
}

TEST_CASE("XNNPACK expands float16 weights as it loads") {
  const TargetTrial trial = xnn_trial([](Sketch& s) {
    Tensor* weights = s.make(Op::DEQUANTIZE, {xnn_weights(s, {DType::FLOAT16, {4096, 4}})}, {}, DType::FLOAT32);
    return s.make(Op::FULLY_CONNECTED, {xnn_floats(s, {1, 4}), weights, nullptr});
  });
  CHECK(trial.done.after->count(targets::Placement::load_time) == 1);
  CHECK(trial.calls() == "fully_connected");
}

TEST_CASE("calls are given in XNNPACK's terms") {
  CHECK(xnn_trial([](Sketch& s) { return xnn_split(s, 3); }).calls() == "even_split3 axis=3");
  CHECK(xnn_trial([](Sketch& s) { return xnn_pool(s, Op::MAX_POOL_2D, xnn_floats(s), 1); }).calls() ==
        "max_pooling_2d padding={0,1,1,0} size=2x2 stride=1x1");
  const TargetTrial recent = xnn_trial([](Sketch& s) { return s.make(Op::LOG, {xnn_floats(s)}); });
  CHECK(recent.calls() == "unary log");
  CHECK(recent.done.after->nodes[0].remark.starts_with("needs LiteRT 2.2.0"));
}

TEST_CASE("shapes and axes are spelled out for XNNPACK") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    TargetTrial trial("xnnpack", seed, [](Sketch& s, Random& r) {
      Tensor* x = xnn_floats(s, r.shape(4));
      const Dim axis = r.between(0, 3);
      s.output({s.reshape(x, {-1}),
                s.make(r.pick({Op::MEAN, Op::SUM, Op::REDUCE_MAX, Op::REDUCE_MIN}),
                       {x, s.int32s({axis, r.between(-4, 3), axis - 4})}, {{opt::keep_dims, r.coin()}})});
    });
    CAPTURE(seed);
    CHECK(trial.used("explicit-new-shape"));
    INFO(trial.leftovers());
    CHECK(trial.leftovers().empty());
    CHECK(trial.difference() <= 1e-5);
  }
}

TEST_CASE("without --strict, an operator stays on the CPU where its lowering is slower") {
  const auto softmax = [](Dim length, bool prefers_speed) {
    TransformOptions options;
    options.prefers_speed = prefers_speed;
    const auto build = [=](Sketch& s, Random&) {
      Tensor* x = s.input({DType::INT8, {4096 / length, length}, Quantization::per_tensor(0.1F, 0)});
      s.output(s.make(Op::SOFTMAX, {x}, {{opt::beta, 1.0F}}, xnn_scaled(0x1p-8F, INT8_MIN)));
    };
    return TargetTrial("xnnpack", 0, build, options).used("through-float");
  };
  CHECK_FALSE(softmax(2, true));
  CHECK(softmax(2, false));
  CHECK(softmax(256, true));
}

TEST_CASE("an int16 layer runs in float if that is faster, with its weights still in int8") {
  TransformOptions options;
  options.prefers_speed = true;
  const auto layer = [&](Dim rows) {
    const auto build = [=](Sketch& s, Random&) {
      Tensor* x = s.input({DType::INT16, {rows, 16}, Quantization::per_tensor(0.001F, 0)});
      s.output(s.make(Op::FULLY_CONNECTED,
                      {x, xnn_weights(s, {DType::INT8, {16, 16}, Quantization::per_tensor(0.01F, 0)}), nullptr}, {},
                      {DType::INT16, Quantization::per_tensor(0.01F, 0)}));
    };
    return TargetTrial("xnnpack", 0, build, options);
  };
  TargetTrial large = layer(200);
  CHECK(operator_names(large.after.main()) == "DEQUANTIZE DEQUANTIZE FULLY_CONNECTED QUANTIZE");
  CHECK(large.difference() <= 1);
  CHECK(operator_names(layer(1).after.main()) == "FULLY_CONNECTED");
}

TEST_CASE("a target's prices decide between lowerings") {
  const auto resized = [](std::string_view prices) {
    const auto build = [](Sketch& s, Random&) {
      s.output(s.make(Op::RESIZE_NEAREST_NEIGHBOR, {xnn_floats(s, {1, 32, 32, 8}), s.int32s({64, 64})}));
    };
    TransformOptions options;
    options.target = std::make_shared<targets::Target>(targets::parse_target(
        cat("format = 1\nwithout = ['RESIZE_NEAREST_NEIGHBOR']\n[costs.backend.operators]\n", prices), "board.toml"));
    TargetTrial trial("", 0, build, options);
    CHECK(trial.difference() == 0);
    return operator_names(trial.after.main());
  };
  CHECK(resized("") == "GATHER GATHER");
  CHECK(resized("GATHER = { call = 1e6 }").find("GATHER") == std::string::npos);
}

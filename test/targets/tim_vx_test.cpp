#include "support/catch.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using VxBuild = RewriteTrial::Build;

Tensor* vx_floats(Sketch& s, Shape shape) { return s.input({DType::FLOAT32, std::move(shape)}); }

Tensor* vx_weights(Sketch& s, Random& r, Shape shape) {
  return s.constant(r.array({DType::FLOAT32, std::move(shape)}));
}

Tensor* vx_int64s(Sketch& s, const Integers& values, Shape shape) {
  return s.constant(Array::of(std::move(shape), values));
}

Tensor* vx_wide_search(Sketch& s, Tensor* x, int axis, Op op = Op::ARG_MAX) {
  return s.make(op, {x, vx_int64s(s, {axis}, {})}, {{opt::output_type, DType::INT64}}, DType::INT64);
}

Settings vx_strides(Padding padding, Dim rows = 1, Dim columns = 1) {
  return {{opt::padding, padding}, {opt::stride_h, rows}, {opt::stride_w, columns}};
}

Tensor* vx_pooled(Sketch& s, Op op, Tensor* x, Padding padding) {
  Settings settings = vx_strides(padding, 2, 1);
  settings.insert(settings.end(), {{opt::filter_height, 3}, {opt::filter_width, 5}});
  return s.make(op, {x}, settings);
}

void check_vx_lowering(std::string_view pattern, std::string_view rules, const VxBuild& build, double tolerance = 0,
                       uint64_t seeds = 12) {
  check_lowering("tim-vx", pattern, rules, build, tolerance, seeds);
}

std::string vx_result(const VxBuild& build) {
  TargetTrial trial("tim-vx", 1, build);
  CHECK(trial.difference() == 0);
  return operator_names(trial.after.main());
}

}  // namespace

TEST_CASE("tim-vx: int64 indices are narrowed through their readers") {
  check_vx_lowering("narrow-int64", "no-int64", [](Sketch& s, Random& r) {
    const Dim rows = r.between(2, 5);
    Tensor* first = vx_wide_search(s, vx_floats(s, {rows, 6}), 1);
    Tensor* second = s.reshape(vx_wide_search(s, vx_floats(s, {1, 4, rows}), -2, Op::ARG_MIN), {rows});
    Tensor* cell = s.add(s.mul(first, vx_int64s(s, {4}, {})), second);
    s.output({s.gather(vx_weights(s, r, {24, 3}), cell, 0), s.make(Op::LESS, {first, second}, {}, DType::BOOL),
              s.make(Op::ONE_HOT, {first, s.int32(6), s.scalar(1), s.scalar(0)}, {{opt::axis, -1}}, DType::FLOAT32),
              s.cast(s.concatenate({first, cell}, 0), DType::FLOAT32)});
  });
  check_vx_lowering("floor-mod-from-floor-div", "no-int64 operator", [](Sketch& s, Random& r) {
    Tensor* index =
        s.make(Op::SUB, {vx_wide_search(s, vx_floats(s, {3, 20}), 1), vx_int64s(s, {r.between(1, 19)}, {})});
    s.output(s.make(Op::FLOOR_MOD, {index, vx_int64s(s, {r.between(2, 7)}, {})}));
  });
}

TEST_CASE("tim-vx: arithmetic stays int64 from the first value above 2^24") {
  const auto scaled = [](int64_t factor) {
    return vx_result([=](Sketch& s, Random&) {
      s.output(s.mul(vx_wide_search(s, vx_floats(s, {8, 3}), 1), vx_int64s(s, {factor}, {})));
    });
  };
  CHECK(scaled(1 << 23) == "ARG_MAX MUL CAST");
  CHECK(scaled((1 << 23) + 1) == "ARG_MAX MUL");
  CHECK(scaled(int64_t{1} << 40) == "ARG_MAX MUL");
}

TEST_CASE("tim-vx: --io-int32 leaves no CAST behind") {
  const auto build = [](Sketch& s, Random& r) {
    Tensor* ids = s.reshape(s.input({DType::INT64, {2, 3}}), {6});
    s.output({s.gather(vx_weights(s, r, {9, 4}), ids, 0), ids,
              s.reshape(vx_wide_search(s, vx_floats(s, {4, 5}), 1), {2, 2})});
  };
  TransformOptions options;
  options.io_int32 = true;
  const TargetTrial trial("tim-vx", 1, build, options);
  INFO(trial.leftovers());
  CHECK(trial.leftovers().empty());
  CHECK(operator_names(trial.after.main()).find("CAST") == std::string::npos);
}

TEST_CASE("tim-vx: scalar results and long axes") {
  check_vx_lowering("search-vector-as-column", "no-int64 no-scalar-result", [](Sketch& s, Random& r) {
    s.output(vx_wide_search(s, vx_floats(s, {r.between(1, 9)}), 0, r.pick({Op::ARG_MAX, Op::ARG_MIN})));
  });
  check_vx_lowering("search-vector-as-column", "no-int64 no-scalar-result", [](Sketch& s, Random& r) {
    s.output(s.gather(vx_weights(s, r, {3, 7, 2}), vx_wide_search(s, vx_floats(s, {7}), 0), 1));
  });
  check_vx_lowering(
      "search-in-two-stages", "long-axis long-search no-int64",
      [](Sketch& s, Random& r) {
        Tensor* flat = s.reshape(s.make(Op::NEG, {vx_floats(s, {1, 257, 256})}), {1, 257 * 256});
        s.output(vx_wide_search(s, flat, 1, r.pick({Op::ARG_MAX, Op::ARG_MIN})));
      },
      0, 3);
  check_vx_lowering(
      "flatten-long-axis", "long-axis",
      [](Sketch& s, Random&) {
        s.output(s.make(Op::RELU, {s.mul(s.reshape(vx_floats(s, {257, 256}), {1, 257 * 256}), s.scalar(3))}));
      },
      0, 1);
}

TEST_CASE("tim-vx: parameters that the delegate misreads are written out") {
  check_vx_lowering("explicit-split-sizes", "split-sizes", [](Sketch& s, Random& r) {
    Integers sizes{2, 3, 4};
    sizes[r.between(0, 1)] = -1;
    s.output(s.make_all(Op::SPLIT_V, {vx_floats(s, {2, 9}), s.int32s(sizes), s.int32(-1)}, {{opt::num_splits, 3}},
                        {{}, {}, {}}));
  });
  check_vx_lowering("slice-forwards", "slice-forwards slice-masks", [](Sketch& s, Random& r) {
    s.output(s.make(Op::STRIDED_SLICE,
                    {vx_floats(s, {7, 5, 3}), s.int32s({r.between(3, 6), 0, -1}), s.int32s({r.between(0, 2), 0, 0}),
                     s.int32s({-r.between(1, 3), 1, 1})},
                    {{opt::new_axis_mask, 2}, {opt::shrink_axis_mask, 4}}));
  });
  check_vx_lowering("slice-forwards", "slice-batch", [](Sketch& s, Random& r) {
    s.output(s.slice(vx_floats(s, {4, 2, 2, 3}), 0, r.between(0, 2), r.between(1, 2)));
  });
  check_vx_lowering("explicit-permutation", "permutation", [](Sketch& s, Random& r) {
    s.output(s.make(Op::TRANSPOSE, {vx_floats(s, {r.between(2, 4), 3, 2}), s.int32s({-1, 0, -2})}));
  });
  check_vx_lowering("explicit-depth-multiplier", "depth-multiplier", [](Sketch& s, Random& r) {
    const Dim depth = 2 * r.between(1, 3);
    s.output(s.make(Op::DEPTHWISE_CONV_2D,
                    {vx_floats(s, {1, 4, 4, 2}), vx_weights(s, r, {1, 2, 2, depth}), vx_weights(s, r, {depth})},
                    vx_strides(Padding::SAME)));
  });
  check_vx_lowering("align-condition-ranks", "equal-ranks", [](Sketch& s, Random& r) {
    Tensor* x = vx_floats(s, {3, 3});
    Tensor* rows = s.make(Op::LESS, {vx_floats(s, {3}), s.scalar(0)}, {}, DType::BOOL);
    s.output(s.make(r.pick({Op::SELECT, Op::SELECT_V2}), {rows, x, vx_floats(s, {3, 3})}, {}, DType::FLOAT32));
  });
  check_vx_lowering(
      "transpose-one-adjoint", "one-adjoint",
      [](Sketch& s, Random& r) {
        s.output(s.make(Op::BATCH_MATMUL, {vx_floats(s, {2, 3, r.between(2, 5)}), vx_floats(s, {2, 4, 3})},
                        {{opt::adj_x, true}, {opt::adj_y, true}}));
      },
      1e-4);
  check_vx_lowering(
      "convolve-each-image", "grouped-batch",
      [](Sketch& s, Random& r) {
        s.output(
            s.make(Op::CONV_2D,
                   {vx_floats(s, {r.between(2, 4), 4, 4, 4}), vx_weights(s, r, {6, 2, 2, 2}), vx_weights(s, r, {6})},
                   vx_strides(Padding::SAME)));
      },
      1e-4);
}

TEST_CASE("tim-vx: activations are split off and weights expanded") {
  check_vx_lowering("unfuse-activation", "ignored-activation", [](Sketch& s, Random& r) {
    Settings settings = vx_strides(Padding::SAME, 2, 2);
    settings.emplace_back(opt::fused_activation_function,
                          r.pick({Activation::RELU, Activation::RELU6, Activation::RELU_N1_TO_1}));
    s.output(s.make(Op::TRANSPOSE_CONV,
                    {s.int32s({1, 6, 6, 2}), vx_weights(s, r, {2, 3, 3, 2}), vx_floats(s, {1, 3, 3, 2})}, settings,
                    DType::FLOAT32));
  });
  check_vx_lowering("unfuse-activation", "int32-activation", [](Sketch& s, Random& r) {
    const Type type{DType::INT32, r.shape(2)};
    s.output(
        s.make(Op::SUB, {s.input(type), s.input(type)}, {{opt::fused_activation_function, Activation::RELU_N1_TO_1}}));
  });
  check_vx_lowering("expand-weights", "per-tensor", [](Sketch& s, Random& r) {
    const Type type{DType::INT8, {2, 3}, {{0.5F, 0.25F}, {0, 0}, 0}};
    Tensor* stored = s.input(type);  // made constant afterwards, so that the builder does not fold it
    Tensor* weights = s.make(Op::DEQUANTIZE, {stored}, {}, DType::FLOAT32);
    Graph::set_input(weights->producer(), 0, s.constant(r.array(type)));
    s.output(s.add(vx_floats(s, {2, 3}), weights));
  });
}

TEST_CASE("tim-vx: rarer operators come from their relatives") {
  const auto unary = [](Op op) -> VxBuild {
    return [op](Sketch& s, Random& r) {
      s.output(s.make(op, {s.mul(vx_floats(s, r.shape(2)), s.scalar(op == Op::COS ? 1000 : 2))}));
    };
  };
  check_vx_lowering("cos-from-sin", "operator", unary(Op::COS), 1e-6);
  check_vx_lowering("ceil-from-floor", "operator", unary(Op::CEIL));
  check_vx_lowering("log-softmax-from-exp", "operator", unary(Op::LOG_SOFTMAX), 1e-5);
  check_vx_lowering(
      "l2-pool-from-average", "operator",
      [](Sketch& s, Random& r) {
        s.output(vx_pooled(s, Op::L2_POOL_2D, vx_floats(s, {1, r.between(3, 7), 6, 2}),
                           r.pick({Padding::SAME, Padding::VALID})));
      },
      1e-5);
  check_vx_lowering("select-wider-values", "select-type", [](Sketch& s, Random& r) {
    const Type type =
        r.coin() ? r.type(r.pick({DType::INT8, DType::UINT8}), {40}) : Type{r.pick({DType::BOOL, DType::INT8}), {40}};
    s.output(s.make(Op::SELECT_V2, {s.input({DType::BOOL, {40}}), s.input(type), s.input(type)}, {},
                    {type.dtype, type.quant}));
  });
}

TEST_CASE("tim-vx: plain bytes, filled margins and sparse weights") {
  check_vx_lowering("split-as-slices", "quantised-bytes", [](Sketch& s, Random& r) {
    Tensor* x = s.input({r.pick({DType::INT8, DType::UINT8}), {1, r.between(3, 6), 6, 2}});
    s.output({vx_pooled(s, Op::MAX_POOL_2D, x, Padding::SAME), s.arg_max(x, 2)});
    s.output(s.make_all(Op::SPLIT, {s.int32(3), x}, {{opt::num_splits, 2}}, {{}, {}}));
  });
  check_vx_lowering("pad-with-constants", "operator", [](Sketch& s, Random& r) {
    const Type type = r.type(r.pick({DType::FLOAT32, DType::INT8, DType::INT32}), r.shape(2));
    s.output(s.make(Op::PADV2, {s.input(type), s.int32s({r.between(0, 2), 1, r.between(0, 2), r.between(0, 2)}, {2, 2}),
                                s.constant(r.array(type.with_shape({})))}));
  });
  TargetTrial sparse("tim-vx", 1, [](Sketch& s, Random& r) {
    Tensor* weights = vx_weights(s, r, {2, 3});
    s.output(s.make(Op::FULLY_CONNECTED, {vx_floats(s, {1, 3}), weights, nullptr}));
    const Sparsity sparsity{{0, 1}, {}, {{false, 2}, {true, 0, {32, {0, 2, 3}}, {32, {0, 2, 1}}}}};
    weights->data = Array::of<float>({3}, {5, 6, 7}).data;
    weights->annotations = std::make_shared<Annotations>(Annotations{.sparsity = sparsity});
  });
  CHECK(sparse.broken_rules() == "dense");
  INFO(sparse.leftovers());
  REQUIRE(sparse.leftovers().empty());
  CHECK(sparse.after.main().nodes().back().input(1)->value().reals() == std::vector<double>{5, 0, 6, 0, 7, 0});
}

TEST_CASE("tim-vx: a PAD is folded only where that is exact") {
  const auto padded = [](Op op, bool rectified, Dim top) -> VxBuild {
    return [=](Sketch& s, Random&) {
      Tensor* x = vx_floats(s, {1, 6, 7, 2});
      x = s.make(Op::PAD, {rectified ? s.make(Op::RELU, {x}) : x, s.int32s({0, 0, top, 1, 2, 2, 0, 0}, {4, 2})});
      s.output(vx_pooled(s, op, x, Padding::VALID));
    };
  };
  CHECK(vx_result(padded(Op::MAX_POOL_2D, true, 0)) == "RELU MAX_POOL_2D");
  CHECK(vx_result(padded(Op::MAX_POOL_2D, true, 1)) == "RELU CONCATENATION CONCATENATION MAX_POOL_2D");
  CHECK(vx_result(padded(Op::MAX_POOL_2D, false, 0)) == "CONCATENATION CONCATENATION MAX_POOL_2D");
  CHECK(TargetTrial("tim-vx", 1, padded(Op::MAX_POOL_2D, true, 0)).calls() ==
        "Relu; Pool2d MAX pad={2,2,0,1} ksize={5,3} stride={1,2} padding=SAME");
  CHECK(TargetTrial("tim-vx", 1, padded(Op::AVERAGE_POOL_2D, true, 0)).calls() ==
        "Relu; Concat axis=2 inputs=2; Concat axis=1 inputs=3; Pool2d AVG_ANDROID pad={0,0,0,0} ksize={5,3} "
        "stride={1,2} padding=VALID");

  check_vx_lowering(
      "fold-pad", "",
      [](Sketch& s, Random& r) {
        const Dim size = r.between(2, 5);
        Tensor* x = s.make(Op::PAD, {vx_floats(s, {2, r.between(1, 6), 5, 3}),
                                     s.int32s({0, 0, (size - 1) / 2, size / 2, 1, 1, 0, 0}, {4, 2})});
        s.output(s.make(Op::CONV_2D, {x, vx_weights(s, r, {2, size, 3, 3}), vx_weights(s, r, {2})},
                        vx_strides(Padding::VALID, 1, 2)));
      },
      1e-4);
}

TEST_CASE("tim-vx: what has no lowering is reported by its rule") {
  const auto broken = [](const VxBuild& build) { return TargetTrial("tim-vx", 1, build).broken_rules(); };
  const auto unary = [&](Op op, const Type& type, const Settings& settings = {}) {
    return broken([&](Sketch& s, Random&) { s.output(s.make(op, {s.input(type)}, settings)); });
  };
  const Quantization quant = Quantization::per_tensor(0.5F, 0);
  CHECK(unary(Op::RELU, {DType::FLOAT32, {2, dynamic_dim}}) == "static-shape");
  CHECK(unary(Op::RELU, {DType::FLOAT32, {dynamic_dim, 2}}).empty());
  CHECK(unary(Op::RELU, {DType::FLOAT32, {0, 2}}) == "not-empty");
  CHECK(unary(Op::RELU, {DType::FLOAT32, Shape(7, 1)}) == "rank");
  CHECK(broken([](Sketch& s, Random&) { s.output(s.reshape(vx_floats(s, {1}), Shape(7, 1))); }) == "rank result-rank");
  CHECK(unary(Op::RELU, {DType::INT16, {2}, quant}) == "no-int16-result");
  CHECK(unary(Op::GELU, {DType::FLOAT32, {2}}) == "gelu-form");
  CHECK(unary(Op::GELU, {DType::INT8, {2}, quant}).empty());
  CHECK(unary(Op::SQUEEZE, {DType::FLOAT32, {1}}).empty());
  const auto binary = [&](Op op, DType dtype, const Settings& settings, DType result) {
    return broken([&](Sketch& s, Random&) {
      s.output(s.make(op, {s.input({dtype, {2, 2}, quant}), s.input({dtype, {2, 2}, quant})}, settings, result));
    });
  };
  CHECK(binary(Op::FULLY_CONNECTED, DType::FLOAT32, {{opt::weights_format, fb::FullyConnectedOptionsWeightsFormat{1}}},
               DType::FLOAT32) == "unshuffled");
  CHECK(binary(Op::BATCH_MATMUL, DType::INT8, {}, DType::INT32) == "matmul-type");
  CHECK(binary(Op::ADD, DType::FLOAT32, {{opt::fused_activation_function, Activation::SIGN_BIT}}, DType::FLOAT32) ==
        "activation");
  CHECK(unary(Op::SPACE_TO_DEPTH, {DType::INT32, {1, 2, 2, 1}}, {{opt::block_size, 2}}) == "no-int32-input");
  CHECK(broken([](Sketch& s, Random&) { s.output(s.cast(vx_floats(s, {2}), DType::UINT32)); }) == "type");
  CHECK(broken([&](Sketch& s, Random&) {
          s.output(s.make(Op::DEQUANTIZE, {s.input({DType::INT16, {2}, quant})}, {}, DType::FLOAT32));
        }) == "no-int16-input");
  CHECK(broken([&](Sketch& s, Random& r) {
          s.output(s.make(Op::FULLY_CONNECTED,
                          {vx_floats(s, {1, 4}), s.constant(r.array({DType::INT8, {2, 4}, quant})), nullptr}));
        }) == "weight-type");
  CHECK(broken([](Sketch& s, Random&) {
          s.output(s.make(Op::REVERSE_V2, {vx_floats(s, {2, 2}), s.input({DType::INT32, {1}})}, {},
                          Result().shaped({2, 2})));
        }) == "constant-parameter");
  CHECK(broken([](Sketch& s, Random& r) {
          s.output(s.make(Op::TRANSPOSE_CONV,
                          {s.int32s({1, 9, 6, 2}), vx_weights(s, r, {2, 1, 1, 2}), vx_floats(s, {1, 3, 3, 2})},
                          vx_strides(Padding::SAME, 3, 2), DType::FLOAT32));
        }) == "deconv-reach");
  CHECK(broken([](Sketch& s, Random&) {
          s.output(s.make(Op::SPACE_TO_BATCH_ND, {vx_floats(s, {1, 4, 2}), s.int32s({2}), s.int32s({0, 0}, {1, 2})}));
        }) == "block-rank");
  CHECK(broken([](Sketch& s, Random&) {
          s.output(s.make_all(Op::SPLIT, {s.input({DType::INT32, {}}), vx_floats(s, {2})}, {{opt::num_splits, 1}},
                              {Result().shaped({2})}));
        }) == "constant-first");
  CHECK(broken([](Sketch& s, Random&) {
          s.output(s.make(Op::SCATTER_ND, {s.int32s({0}, {1, 1}), vx_floats(s, {1}), s.input({DType::INT32, {1}})}, {},
                          Result(DType::FLOAT32).shaped({2})));
        }) == "constant-shape");
  CHECK(broken([](Sketch& s, Random&) {
          Settings settings = vx_strides(Padding::SAME);
          settings.insert(settings.end(), {{opt::stride_d, 1}, {opt::dilation_d_factor, 2}});
          s.output(s.make(Op::CONV_3D, {vx_floats(s, {1, 3, 3, 3, 1}), vx_floats(s, {2, 2, 2, 1, 1})}, settings));
        }) == "constant-filter conv-3d-dilation");
  CHECK(broken([](Sketch& s, Random& r) {
          Tensor* flag = s.constant(r.array({DType::BOOL, {}}));
          s.output(s.make(Op::ONE_HOT, {s.input({DType::INT32, {2}}), s.int32(3), flag, flag}, {{opt::axis, -1}},
                          DType::BOOL));
        }) == "one-hot-type");
}

TEST_CASE("tim-vx: the indices of TOPK_V2 stay bounded through float arithmetic") {
  const auto has_int64 = [](float factor) {
    TargetTrial trial("tim-vx", 1, [=](Sketch& s, Random&) {
      Tensor* top = s.make_all(Op::TOPK_V2, {vx_floats(s, {1, 36}), s.int32(3)}, {}, {DType::FLOAT32, DType::INT32})[1];
      Tensor* row = s.cast(s.mul(s.cast(top, DType::FLOAT32), s.scalar(factor)), DType::INT64);
      s.output(s.cast(s.add(row, vx_int64s(s, {1}, {})), DType::FLOAT32));
    });
    CHECK(trial.difference() == 0);
    return !trial.leftovers().empty();
  };
  CHECK_FALSE(has_int64(1.F / 3));
  CHECK(has_int64(1e9));
}

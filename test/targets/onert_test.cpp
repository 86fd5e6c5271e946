#include "report/fit_text.hpp"
#include "support/catch.hpp"
#include "support/layers.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

using OnertGraph = std::function<Tensor*(Sketch&, Random&)>;

Tensor* onert_input(Sketch& s, Random& r, DType dtype, const Shape& shape) { return s.input(r.type(dtype, shape)); }

Tensor* onert_floats(Sketch& s, const Shape& shape) { return s.input({DType::FLOAT32, shape}); }

Tensor* onert_weights(Sketch& s, Random& r, DType dtype, const Shape& shape) {
  return s.constant(
      r.array({dtype, shape, dtype == DType::INT8 ? Quantization::per_tensor(0.002F, 0) : Quantization()}));
}

// Computed int32 indices from 0 to `count` - 1.
Tensor* onert_indices(Sketch& s, const Shape& shape, Dim count) {
  return s.arg_max(onert_floats(s, shape.with_inserted(shape.rank(), count)), shape.rank());
}

Result onert_rescaled(Random& r, const Tensor* x) { return {x->dtype(), r.type(x->dtype(), {}).quant}; }

TargetTrial onert_trial(const OnertGraph& graph, uint64_t seed = 0) {
  return {"onert", seed, [&](Sketch& s, Random& r) { s.output(graph(s, r)); }};
}

struct OnertExample {
  std::string rewrite;
  double largest_error;  // in steps if quantised
  OnertGraph graph;
};

std::vector<OnertExample> onert_layer_examples() {
  static const Settings unit_strides{{opt::stride_h, 1}, {opt::stride_w, 1}};
  return {
      {"explicit-bias", 0,
       [](Sketch& s, Random& r) {
         return s.make(Op::FULLY_CONNECTED, {onert_floats(s, {2, 5}), onert_weights(s, r, DType::FLOAT32, {3, 5})});
       }},
      {"convolve-each-group", 1e-5,
       [](Sketch& s, Random& r) {
         Tensor* x = onert_floats(s, {1, 4, 4, 6});
         Tensor* filter = onert_weights(s, r, DType::FLOAT32, {6, 1, 1, 2});
         return s.make(Op::CONV_2D, {x, filter, onert_weights(s, r, DType::FLOAT32, {6})}, unit_strides);
       }},
      {"fully-connected-as-conv", 1,
       [](Sketch& s, Random& r) {
         Tensor* x = onert_input(s, r, DType::INT8, {3, 8});
         Tensor* weights = onert_weights(s, r, DType::INT8, {5, 8});
         return s.make(Op::FULLY_CONNECTED, {x, weights, nullptr}, {}, onert_rescaled(r, x));
       }},
      {"dequantize-weights", 0.05,
       [](Sketch& s, Random& r) {
         return s.make(Op::FULLY_CONNECTED,
                       {onert_floats(s, {3, 8}), onert_weights(s, r, DType::INT8, {5, 8}), nullptr});
       }},
      {"layer-in-float", 1,
       [](Sketch& s, Random& r) {
         Tensor* x = onert_input(s, r, DType::INT8, {4, 3});
         return s.make(Op::SUM, {x, s.int32s({1})}, {}, onert_rescaled(r, x));
       }},
      {"one-batch-axis", 1e-5,
       [](Sketch& s, Random&) {
         return s.make(Op::BATCH_MATMUL, {onert_floats(s, {2, 1, 3, 2, 4}), onert_floats(s, {2, 1, 4, 3})});
       }},
      {"constant-on-the-right", 1e-5,
       [](Sketch& s, Random& r) {
         return s.make(Op::BATCH_MATMUL, {onert_weights(s, r, DType::FLOAT32, {2, 3, 4}), onert_floats(s, {2, 4, 5})});
       }},
      {"fourier-as-products", 1e-4,
       [](Sketch& s, Random&) {
         Tensor* spectrum = s.make(Op::RFFT2D, {onert_floats(s, {3, 1, 12}), s.int32s({1, 16})}, {}, DType::COMPLEX64);
         return s.make(Op::COMPLEX_ABS, {spectrum}, {}, DType::FLOAT32);
       }},
      {"unroll-detection", 1e-4, [](Sketch& s, Random&) {
         const Options options("DetectionOptions", {{opt::max_detections, 4},
                                                    {opt::max_classes_per_detection, 1},
                                                    {opt::num_classes, 2},
                                                    {opt::nms_score_threshold, 0.25},
                                                    {opt::nms_iou_threshold, 0.2},
                                                    {opt::y_scale, 10.0},
                                                    {opt::x_scale, 10.0},
                                                    {opt::h_scale, 5.0},
                                                    {opt::w_scale, 5.0}});
         const Tensors inputs{onert_floats(s, {1, 9, 4}), onert_floats(s, {1, 9, 3}),
                              s.floats(std::vector<float>(36, 1), {9, 4})};
         const Tensors found =
             s.custom("TFLite_Detection_PostProcess", options, inputs, std::vector<Result>(4, DType::FLOAT32));
         s.output({found[0], found[1], found[2]});
         return found[3];
       }}};
}

std::vector<OnertExample> onert_byte_examples() {
  return {{"int8-as-uint8", 0,
           [](Sketch& s, Random& r) {
             return s.arg_max(s.transpose(onert_input(s, r, DType::INT8, {3, 4, 5}), {2, 0, 1}), 1);
           }},
          {"int8-arithmetic-as-uint8", 1,
           [](Sketch& s, Random& r) {
             Tensor* x = onert_input(s, r, DType::INT8, {1, 3, 3, 4});
             return s.make(Op::MEAN, {x, s.int32s({1, 2})}, {}, onert_rescaled(r, x));
           }},
          {"quantize-in-two-steps", 0,
           [](Sketch& s, Random& r) {
             return s.make(Op::QUANTIZE, {onert_floats(s, {200})}, {}, {DType::INT8, r.type(DType::INT8, {}).quant});
           }},
          {"cast-by-dequantize", 0,
           [](Sketch& s, Random& r) {
             return s.cast(s.transpose(onert_input(s, r, DType::UINT8, {4, 5}), {1, 0}), DType::INT32);
           }},
          {"lookup-table", 0,
           [](Sketch& s, Random& r) {
             Tensor* x = onert_input(s, r, r.pick({DType::INT8, DType::UINT8}), {900});
             return s.make(Op::LEAKY_RELU, {x}, {{opt::alpha, 0.3}}, onert_rescaled(r, x));
           }},
          {"reduce-extreme-in-float", 0,
           [](Sketch& s, Random& r) {
             return s.make(Op::REDUCE_MAX, {onert_input(s, r, DType::INT8, {4, 5}), s.int32s({0})});
           }},
          {"resize-in-float", 1, [](Sketch& s, Random& r) {
             return s.make(Op::RESIZE_BILINEAR, {onert_input(s, r, DType::INT8, {1, 3, 5, 2}), s.int32s({7, 9})},
                           {{opt::half_pixel_centers, r.coin()}});
           }}};
}

std::vector<OnertExample> onert_indexing_examples() {
  return {
      {"gather-nd-as-gather", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::GATHER_ND, {onert_floats(s, {3, 4, 2}), onert_indices(s, {5, 2}, 3)});
       }},
      {"gather-without-batches", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::GATHER, {onert_floats(s, {2, 4, 3}), onert_indices(s, {2, 5}, 4)},
                       {{opt::axis, 1}, {opt::batch_dims, 1}});
       }},
      {"embedding-as-gather", 0,
       [](Sketch& s, Random& r) {
         return s.make(Op::EMBEDDING_LOOKUP, {onert_indices(s, {5}, 6), onert_weights(s, r, DType::INT8, {6, 3})}, {},
                       DType::FLOAT32);
       }},
      {"one-hot-by-comparison", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::ONE_HOT, {onert_indices(s, {2, 3}, 4), s.int32(4), s.int32(7), s.int32(-1)},
                       {{opt::axis, 1}}, DType::INT32);
       }},
      {"scatter-by-comparison", 1e-6,
       [](Sketch& s, Random&) {
         return s.make(Op::SCATTER_ND, {onert_indices(s, {6, 1}, 4), onert_floats(s, {6, 2}), s.int32s({4, 2})});
       }},
      {"top-k-by-arg-max", 0,
       [](Sketch& s, Random&) {
         const Tensors top =
             s.make_all(Op::TOPK_V2, {onert_floats(s, {2, 9}), s.int32(4)}, {}, {DType::FLOAT32, DType::INT32});
         s.output(top[0]);
         return top[1];
       }},
      {"copies-as-gather", 0,
       [](Sketch& s, Random& r) {
         return s.make(Op::MIRROR_PAD, {onert_floats(s, {4, 5}), s.int32s({1, 2, 3, 0}, {2, 2})},
                       {{opt::mode, static_cast<fb::MirrorPadMode>(r.between(0, 1))}});
       }},
      {"select-by-arithmetic", 0,
       [](Sketch& s, Random& r) {
         return s.make(Op::MAXIMUM, {onert_input(s, r, DType::INT32, {3, 4}), s.int32s({-5, 0, 5, 50})});
       }},
      {"bool-as-float", 0,
       [](Sketch& s, Random& r) {
         return s.transpose(onert_input(s, r, DType::BOOL, {3, 4}), {1, 0});
       }},
      {"plain-reduction", 1e-5,
       [](Sketch& s, Random&) {
         return s.make(Op::SUM, {onert_floats(s, {2, 3, 2, 3, 2}), s.int32s({1, -1})});
       }},
      {"reduce-min-from-max", 0,
       [](Sketch& s, Random& r) {
         return s.make(Op::REDUCE_MIN,
                       {onert_input(s, r, r.pick({DType::INT32, DType::FLOAT32}), {3, 4}), s.int32s({1})});
       }},
      {"two-spatial-axes", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::SPACE_TO_BATCH_ND, {onert_floats(s, {1, 5, 2}), s.int32s({2}), s.int32s({0, 1}, {1, 2})});
       }},
      {"scalar-by-squeeze", 0,
       [](Sketch& s, Random&) {
         return s.reshape(onert_floats(s, {1, 1}), {});
       }},
      {"reshape-with-shape-input", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::RESHAPE, {onert_floats(s, {dynamic_dim, 6})}, {{opt::new_shape, Integers{-1, 3}}});
       }},
      {"int32-parameters", 0, [](Sketch& s, Random&) {
         return s.make(Op::PAD, {onert_floats(s, {3}), s.constant(Array::of<int64_t>({1, 2}, {1, 2}))});
       }}};
}

// Two cells, and a batch of 2.
}  // namespace

TEST_CASE("each rewrite for onert makes its operator fit, and keeps the results") {
  for (const auto& examples : {onert_layer_examples(), onert_byte_examples(), onert_indexing_examples()})
    for (const OnertExample& example : examples)
      for (uint64_t seed = 0; seed < 8; ++seed) {
        CAPTURE(example.rewrite, seed);
        TargetTrial trial = onert_trial(example.graph, seed);
        CHECK(trial.leftovers().empty());
        CHECK(trial.used(example.rewrite));
        CHECK(trial.difference() <= example.largest_error);
        CHECK(trial.is_settled());
      }
}

TEST_CASE("int8 operators in a row change to uint8 only once") {
  const TargetTrial trial = onert_trial([](Sketch& s, Random& r) {
    return s.slice(s.transpose(onert_input(s, r, DType::INT8, {3, 4}), {1, 0}), 0, 1, 2);
  });
  CHECK(operator_names(trial.after.main()) == "QUANTIZE SLICE TRANSPOSE QUANTIZE");
}

TEST_CASE("an LSTM stays for onert, and the message names the ways out") {
  const TargetTrial trial = onert_trial([](Sketch& s, Random& r) {
    return lstm_layer(s, r, onert_floats(s, {2, 3, 3}), 2);
  });
  CHECK(join(describe_unsupported_nodes(*trial.done.after, false)).find("use --state ports") != std::string::npos);
}

TEST_CASE("without a target, a Circle output loses only the forms that onert computes wrongly") {
  const auto plain = [](const auto& graph) {
    RewriteTrial trial(1, [&](Sketch& s, Random& r) { s.output(graph(s, r)); });
    CHECK(transform(trial.after, {.is_for_circle = true}).refusals.empty());
    CHECK(trial.difference() <= 1e-5);
    return operator_names(trial.after.main());
  };
  CHECK(plain([](Sketch& s, Random& r) {
          return s.arg_max(onert_input(s, r, DType::INT8, {3, 4}), 1);
        }) == "QUANTIZE ARG_MAX");
  CHECK(plain([](Sketch& s, Random&) {
          return s.make_all(Op::SPLIT_V, {onert_floats(s, {5}), s.int32s({2, 3}), s.int32(0)}, {{opt::num_splits, 2}},
                            {{}, {}})[1];
        }) == "SLICE");
  CHECK(plain([](Sketch& s, Random& r) {
          Tensor* weights = s.constant(r.array({DType::INT8, {2, 8}, {{0.01F, 0.1F}, {0, 0}, 0}}));
          return s.make(Op::FULLY_CONNECTED, {onert_floats(s, {3, 8}), weights, nullptr});
        }).starts_with("FULLY_CONNECTED MUL"));
  CHECK(plain([](Sketch& s, Random&) {
          return s.make(Op::QUANTIZE, {s.make(Op::RSQRT, {s.make(Op::RELU, {onert_floats(s, {9})})})}, {},
                        {DType::INT8, Quantization::per_tensor(0.02F, -128)});
        }) == "RELU RSQRT MINIMUM QUANTIZE QUANTIZE");
  CHECK(plain([](Sketch& s, Random&) { return s.make(Op::CEIL, {onert_floats(s, {4})}); }) == "CEIL");
}

TEST_CASE("an output that an operator reads is copied for onert") {
  TargetTrial trial = onert_trial([](Sketch& s, Random&) {
    Tensor* first = s.make(Op::NEG, {onert_floats(s, {4})});
    s.output(first);
    return s.make(Op::SIN, {first});
  });
  CHECK(trial.done.before->violations.at(0).rule == "read-output");
  CHECK(trial.done.after->fits());
  CHECK(operator_names(trial.after.main()) == "NEG RESHAPE SIN");
  CHECK(trial.difference() == 0);
}

TEST_CASE("one operator that does not fit onert stops the model") {
  const TargetTrial trial = onert_trial([](Sketch& s, Random&) {
    return s.make(Op::CUMSUM, {s.make(Op::NEG, {onert_floats(s, {4})}), s.int32(0)});
  });
  CHECK(cat(*trial.done.after) ==
        "1 of 2 operators (50%) on onert; onert has no CPU fallback, so the model does not run");
}

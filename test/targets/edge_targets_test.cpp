// The gpu, tflite-micro and ethos-u targets. The peer tests hold their rules against the vendors' software.
#include "support/catch.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

struct EdgeExample {
  std::string target;
  std::string rewrite;
  double largest_error;  // in steps if quantised
  std::function<Tensor*(Sketch&, Random&)> graph;
};

Tensor* edge_floats(Sketch& s, const Shape& shape) { return s.input({DType::FLOAT32, shape}); }

Tensor* edge_bytes(Sketch& s, const Shape& shape, DType dtype = DType::INT8) {
  return s.input({dtype, shape, Quantization::per_tensor(0.05F, 3)});
}

Tensor* edge_shortcut(Sketch& s, Random& r) {
  Tensor* x = edge_bytes(s, {1, 6, 6, 4});
  Tensor* filter = s.constant(r.array({DType::INT8, {3, 1, 1, 4}, Quantization::per_tensor(0.004F, 0)}));
  Tensor* bias = s.constant(r.array({DType::INT32, {3}, Quantization::per_tensor(0.0002F, 0)}));
  return s.make(Op::CONV_2D, {x, filter, bias}, {{opt::stride_h, 2}, {opt::stride_w, 2}});
}

Tensor* edge_softmax(Sketch& s, Dim length) {
  return s.make(Op::SOFTMAX, {edge_bytes(s, {1, length})}, {{opt::beta, 8.0}},
                {DType::INT8, Quantization::per_tensor(0x1p-8F, -128)});
}

std::vector<EdgeExample> edge_examples() {
  return {
      {"gpu", "subsample-before-conv", 0, edge_shortcut},
      {"gpu", "fill-search-axis", 0,
       [](Sketch& s, Random&) {
         return s.arg_max(edge_floats(s, {1, 2, 3, 7}), 3);
       }},
      {"gpu", "tile-as-concatenation", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::BROADCAST_TO, {edge_floats(s, {1, 2, 1, 4}), s.int32s({1, 2, 300, 4})});
       }},
      {"gpu", "widen-to-rank-4", 1e-6,
       [](Sketch& s, Random&) {
         return s.make(Op::SOFTMAX, {edge_floats(s, {5})}, {{opt::beta, 1.0}});
       }},
      {"gpu", "space-to-batch-as-transpose", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::SPACE_TO_BATCH_ND,
                       {edge_floats(s, {1, 3, 4, 2}), s.int32s({2, 2}), s.int32s({1, 0, 0, 0}, {2, 2})});
       }},
      {"gpu", "batch-to-space-as-transpose", 0,
       [](Sketch& s, Random&) {
         return s.make(Op::BATCH_TO_SPACE_ND,
                       {edge_floats(s, {4, 2, 2, 3}), s.int32s({2, 2}), s.int32s({1, 0, 0, 1}, {2, 2})});
       }},
      {"gpu", "add-n-as-adds", 1e-5,
       [](Sketch& s, Random&) {
         return s.make(Op::ADD_N, {edge_floats(s, {1, 4}), edge_floats(s, {1, 4}), edge_floats(s, {1, 4})});
       }},
      {"tflite-micro", "uint8-as-int8", 0,
       [](Sketch& s, Random&) {
         return s.transpose(edge_bytes(s, {3, 4}, DType::UINT8), {1, 0});
       }},
      {"tflite-micro", "uint8-arithmetic-as-int8", 1,
       [](Sketch& s, Random&) { return s.add(edge_bytes(s, {7}, DType::UINT8), edge_bytes(s, {7}, DType::UINT8)); }},
      {"tflite-micro", "pow-as-products", 1e-4,
       [](Sketch& s, Random&) {
         return s.make(Op::POW, {edge_floats(s, {6}), s.scalar(3)});
       }},
      {"tflite-micro", "product-by-halves", 1e-3,
       [](Sketch& s, Random&) {
         return s.make(Op::REDUCE_PROD, {edge_floats(s, {2, 5}), s.int32s({1})});
       }},
      {"tflite-micro", "gelu-from-tanh", 1e-5,
       [](Sketch& s, Random&) { return s.make(Op::GELU, {edge_floats(s, {40})}); }},
      {"tflite-micro", "softmax-through-int16", 1, [](Sketch& s, Random&) { return edge_softmax(s, 512); }},
      {"tflite-micro", "through-float", 1, [](Sketch& s, Random&) { return edge_softmax(s, 8192); }},
      {"tflite-micro", "widen-bias", 1,
       [](Sketch& s, Random& r) {
         Tensor* x = s.input({DType::INT16, {1, 2, 2, 3}, Quantization::per_tensor(0.001F, 0)});
         Tensor* filter = s.constant(r.array({DType::INT8, {2, 2, 2, 3}, Quantization::per_tensor(0.002F, 0)}));
         Tensor* bias = s.constant(r.array({DType::INT32, {2}, Quantization::per_tensor(2e-6F, 0)}));
         return s.make(Op::TRANSPOSE_CONV, {s.int32s({1, 4, 4, 2}), filter, x, bias},
                       {{opt::stride_h, 2}, {opt::stride_w, 2}, {opt::quantized_bias_type, DType::INT32}});
       }},
      {"ethos-u", "search-last-axis", 0,
       [](Sketch& s, Random&) {
         return s.arg_max(edge_bytes(s, {1, 5, 3, 2}), 1);
       }},
      {"ethos-u", "search-in-blocks", 0,
       [](Sketch& s, Random&) {
         return s.arg_max(edge_bytes(s, {1, 3, 300}), 2);
       }},
      {"ethos-u", "resize-in-int16", 1,
       [](Sketch& s, Random&) {
         return s.make(Op::RESIZE_BILINEAR, {edge_bytes(s, {1, 3, 3, 2}), s.int32s({7, 5})});
       }},
      {"ethos-u", "quantize-island", 1,
       [](Sketch& s, Random&) {
         Tensor* real = s.make(Op::DEQUANTIZE, {edge_bytes(s, {1, 9})}, {}, DType::FLOAT32);
         return s.make(Op::QUANTIZE, {s.make(Op::ABS, {real})}, {},
                       {DType::INT8, Quantization::per_tensor(0.03F, -128)});
       }},
  };
}

TargetTrial edge_trial(const std::string& target, const std::function<Tensor*(Sketch&, Random&)>& graph,
                       uint64_t seed = 0) {
  return {target, seed, [&](Sketch& s, Random& r) { s.output(graph(s, r)); }};
}

}  // namespace

TEST_CASE("what a GPU, a microcontroller or an Ethos-U lacks is lowered, with the same results") {
  for (const EdgeExample& example : edge_examples())
    for (uint64_t seed = 0; seed < 3; ++seed) {
      TargetTrial trial = edge_trial(example.target, example.graph, seed);
      CAPTURE(example.rewrite, seed, operator_names(trial.after.main()), trial.leftovers());
      CHECK(trial.used(example.rewrite));
      CHECK(trial.done.after->fits());
      CHECK(trial.difference() <= example.largest_error);
    }
}

TEST_CASE("the GPU would drop the stride of an int8 1x1 convolution, and the summary says so") {
  CHECK(cat(*edge_trial("gpu", edge_shortcut).done.before).ends_with("so the results will be wrong"));
}

TEST_CASE("the arena for TFLite Micro holds the tensors that live at once") {
  const TargetTrial trial = edge_trial("tflite-micro", [](Sketch& s, Random&) {
    return s.make(Op::SIN, {s.make(Op::COS, {s.make(Op::L2_NORMALIZATION, {edge_floats(s, {1, 25'000})})})});
  });
  const targets::Footprint footprint = trial.done.after->footprint.value();
  CHECK(footprint.arena_bytes >= 200'000);
  CHECK(footprint.arena_bytes <= 210'000);
  CHECK(join(footprint.registrations) == "AddCos, AddL2Normalization, AddSin");
}

TEST_CASE("a SOFTMAX is left alone while it is too short to abort TFLite Micro, or to stop Vela") {
  const auto rules = [](const std::string& target, Dim length) {
    return edge_trial(target, [=](Sketch& s, Random&) { return edge_softmax(s, length); }).broken_rules();
  };
  CHECK(rules("tflite-micro", 511).empty());
  CHECK(rules("tflite-micro", 512) == "softmax-length");
  CHECK(rules("ethos-u", 65'536).empty());
  CHECK(rules("ethos-u", 65'537) == "long-axis");
}

TEST_CASE("the Ethos-U limits the sum of a channel's weights, and its bias") {
  const auto rules = [](Dim depth, int64_t bias) {
    const auto layer = [=](Sketch& s, Random&) {
      const Quantization one = Quantization::per_tensor(1, 0);
      return s.make(Op::FULLY_CONNECTED,
                    {s.input({DType::INT16, {1, depth}, one}),
                     s.constant(Array::of_integers({DType::INT8, {1, depth}, one}, Integers(depth, -128))),
                     s.constant(Array::of_integers({DType::INT64, {1}, one}, {bias}))});
    };
    return edge_trial("ethos-u", layer).broken_rules();
  };
  CHECK(rules(65'024, -(int64_t{1} << 39)).empty());
  CHECK(rules(65'025, 0) == "weight-sum");
  CHECK(rules(1, int64_t{1} << 39) == "bias-range");
}

TEST_CASE("a float model is told how to reach the Ethos-U") {
  const TargetTrial trial =
      edge_trial("ethos-u", [](Sketch& s, Random&) { return s.make(Op::ABS, {edge_floats(s, {4})}); });
  const std::vector<targets::Violation>& broken = trial.done.after->nodes.at(0).violations;
  CHECK(std::ranges::any_of(broken, [](const targets::Violation& v) { return v.remedy.starts_with("quantise"); }));
}

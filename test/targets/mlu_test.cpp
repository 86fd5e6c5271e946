#include "support/catch.hpp"
#include "support/target_trial.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

Tensor* mlu_input(Sketch& s, const Shape& shape) { return s.input({DType::FLOAT32, shape}); }

Tensor* mlu_weights(Sketch& s, const Shape& shape) { return s.constant(Random(1).array({DType::FLOAT32, shape})); }

Tensor* mlu_conv(Sketch& s, Tensor* filter, Dim stride, Activation activation = Activation::NONE) {
  return s.make(Op::CONV_2D, {mlu_input(s, {1, 6, 6, 2}), filter, mlu_weights(s, {4})},
                {{opt::padding, Padding::SAME},
                 {opt::stride_h, stride},
                 {opt::stride_w, stride},
                 {opt::fused_activation_function, activation}});
}

using MluGraph = std::function<Tensor*(Sketch&)>;

TargetTrial mlu_trial(const MluGraph& graph, bool exact = false) {
  TransformOptions options;
  options.exact = exact;
  return {"mlu", 0, [&](Sketch& s, Random&) { s.output(graph(s)); }, options};
}

struct MluExample {
  std::string rules;
  MluGraph graph;
};

std::vector<MluExample> mendable_on_mlu() {
  return {
      {"rank",
       [](Sketch& s) {
         return s.make(Op::RELU, {mlu_input(s, {2, 2, 2, 2, 2})});
       }},
      {"rank",
       [](Sketch& s) {
         const auto branch = [&](Op op) { return s.make(op, {s.reshape(mlu_input(s, {4, 8}), {2, 2, 2, 2, 2})}); };
         return s.reshape(s.make(Op::ADD, {branch(Op::RELU), branch(Op::LOGISTIC)}), {32});
       }},
      {"computed-data",
       [](Sketch& s) {
         return s.make(Op::MUL, {mlu_weights(s, {3}), mlu_input(s, {3})});
       }},
      {"computed-data",
       [](Sketch& s) {
         return s.concatenate({mlu_weights(s, {5}), mlu_input(s, {2})}, 0);
       }},
      {"broadcast",
       [](Sketch& s) {
         return s.make(Op::ADD, {mlu_input(s, {4, 1}), mlu_input(s, {1, 3})});
       }},
      {"equal-ranks",
       [](Sketch& s) {
         return s.make(Op::ADD, {mlu_input(s, {4, 3}), mlu_input(s, {3})});
       }},
      {"symmetric-padding",
       [](Sketch& s) {
         return mlu_conv(s, mlu_weights(s, {4, 3, 3, 2}), 2);
       }},
      {"fused-activation",
       [](Sketch& s) {
         return mlu_conv(s, mlu_weights(s, {4, 3, 3, 2}), 1, Activation::RELU_N1_TO_1);
       }},
      {"matrix-rows",
       [](Sketch& s) {
         return s.make(Op::FULLY_CONNECTED, {mlu_input(s, {1, 2, 2, 3}), mlu_weights(s, {4, 3}), mlu_weights(s, {4})});
       }},
      {"slice-stride",
       [](Sketch& s) {
         return s.make(Op::STRIDED_SLICE, {mlu_input(s, {6}), s.int32s({0}), s.int32s({6}), s.int32s({2})});
       }},
      {"int32-parameters",
       [](Sketch& s) {
         Tensor* one = s.constant(Array::of<int64_t>({1}, {1}));
         return s.make(Op::SLICE, {mlu_input(s, {6}), one, one});
       }},
      {"argmax-axis argmax-int32",
       [](Sketch& s) {
         return s.make(Op::ARG_MAX, {mlu_input(s, {2, 3}), s.int32(-1)}, {{opt::output_type, DType::INT64}},
                       DType::INT64);
       }},
      {"softmax-beta",
       [](Sketch& s) {
         return s.make(Op::SOFTMAX, {mlu_input(s, {2, 3})}, {{opt::beta, 0.5F}});
       }},
      {"half-pixel",
       [](Sketch& s) {
         return s.make(Op::RESIZE_NEAREST_NEIGHBOR, {mlu_input(s, {1, 2, 2, 3}), s.int32s({4, 4})},
                       {{opt::half_pixel_centers, true}});
       }},
      {"operator",
       [](Sketch& s) {
         Tensor* x = s.make(Op::PAD, {mlu_input(s, {1, 2, 2, 3}), s.int32s({0, 0, 5, 0, 1, 1, 0, 0}, {4, 2})});
         x = s.make(Op::PRELU, {s.make(Op::SUB, {s.scalar(1), x}), mlu_weights(s, {1, 1, 3})});
         x = s.make(Op::MINIMUM, {s.make(Op::HARD_SWISH, {x}), s.scalar(2)});
         return s.make(Op::MEAN, {s.make(Op::TANH, {x}), s.int32s({1, 3})});
       }},
  };
}

std::vector<MluExample> beyond_mlu() {
  return {
      {"static-shape",
       [](Sketch& s) {
         return s.make(Op::RELU, {mlu_input(s, {2, dynamic_dim})});
       }},
      {"not-empty",
       [](Sketch& s) {
         return s.make(Op::RELU, {mlu_input(s, {0, 2})});
       }},
      {"quantised", [](Sketch& s) { return s.make(Op::RELU, {s.input(Random(1).type(DType::INT8, {2}))}); }},
      {"float-data",
       [](Sketch& s) {
         return s.make(Op::ADD, {s.input({DType::INT32, {2}}), s.int32(1)});
       }},
      {"constant-weights",
       [](Sketch& s) {
         return mlu_conv(s, mlu_input(s, {4, 1, 1, 2}), 1);
       }},
      {"constant-weights float-weights",
       [](Sketch& s) {
         return mlu_conv(s, s.input({DType::INT8, {4, 1, 1, 2}, Quantization::per_tensor(1, 0)}), 1);
       }},
      {"constant-parameters",
       [](Sketch& s) {
         return s.make(Op::TRANSPOSE, {mlu_input(s, {2, 2}), s.input({DType::INT32, {2}})}, {},
                       Result().shaped({2, 2}));
       }},
      {"split-axis",
       [](Sketch& s) {
         return s.make(Op::SPLIT, {s.input({DType::INT32, {1}}), mlu_input(s, {2, 2})}, {{opt::num_splits, 1}},
                       Result().shaped({2, 2}));
       }},
      {"dense",
       [](Sketch& s) {
         Tensor* x = mlu_input(s, {2});
         Tensor* y = s.make(Op::RELU, {x});
         Annotations annotations;
         annotations.sparsity.emplace();
         x->annotations = std::make_shared<const Annotations>(annotations);
         return y;
       }},
  };
}

}  // namespace

TEST_CASE("what breaks an MLU rule is lowered until it fits") {
  for (const MluExample& example : mendable_on_mlu()) {
    TargetTrial trial = mlu_trial(example.graph);
    CAPTURE(example.rules, operator_names(trial.after.main()));
    CHECK(trial.broken_rules() == example.rules);
    INFO(trial.leftovers());
    CHECK(trial.leftovers().empty());
    CHECK(trial.difference() < 1e-4);
    CHECK(trial.is_settled());
  }
}

TEST_CASE("what the MLU cannot take stays, under the rule that it breaks") {
  for (const MluExample& example : beyond_mlu()) {
    const TargetTrial trial = mlu_trial(example.graph);
    CAPTURE(example.rules);
    CHECK(trial.broken_rules() == example.rules);
    CHECK(!trial.leftovers().empty());
    if (example.rules == "quantised")
      CHECK(trial.done.after->nodes.at(0).violations.at(0).remedy.find("float model") != std::string::npos);
  }
}

TEST_CASE("each MLU rule has an example") {
  std::string shown;
  for (const auto& examples : {mendable_on_mlu(), beyond_mlu()})
    for (const MluExample& example : examples) shown += cat(" ", example.rules, " ");
  for (const targets::Rule& rule : (*targets::find_target("mlu")).rules) {
    CAPTURE(rule.id);
    CHECK(shown.find(cat(" ", rule.id, " ")) != std::string::npos);
  }
}

TEST_CASE("a channel shuffle of rank 5 becomes one TRANSPOSE of rank 3 on the MLU") {
  TargetTrial trial = mlu_trial([](Sketch& s) {
    return s.reshape(s.transpose(s.reshape(mlu_input(s, {1, 4, 4, 6}), {1, 4, 4, 2, 3}), {0, 1, 2, 4, 3}),
                     {1, 4, 4, 6});
  });
  CHECK(trial.calls() == "Reshape shape={16,2,3}; NdTransposePro order={0,2,1}; Reshape shape={1,4,4,6}");
  CHECK(trial.difference() == 0);
}

TEST_CASE("with --exact the MLU gets a clamp that does not round, where no infinity can reach it") {
  const auto of_input = [](Sketch& s) { return s.make(Op::RELU_N1_TO_1, {mlu_input(s, {4, 9})}); };
  CHECK(mlu_trial(of_input, true).leftovers().find("'in0' can be infinite") != std::string::npos);
  TargetTrial trial = mlu_trial(
      [](Sketch& s) {
        return s.make(Op::RELU_N1_TO_1, {s.mul(s.make(Op::LOGISTIC, {mlu_input(s, {4, 9})}), s.scalar(3))});
      },
      true);
  INFO(trial.leftovers());
  CHECK(trial.leftovers().empty());
  CHECK(trial.difference() == 0);
}

TEST_CASE("the MLU's argmax call names the dimension, and casts float16 off the channel") {
  const auto call = [](DType dtype, int axis) {
    return mlu_trial([=](Sketch& s) { return s.arg_max(s.input({dtype, {2, 3, 4, 5}}), axis); }).calls();
  };
  CHECK(call(DType::FLOAT32, -1) == "Argmax dim=C keepdims int32");
  CHECK(call(DType::FLOAT32, 0) == "Argmax dim=N keepdims int32");
  CHECK(call(DType::FLOAT32, 2) == "Argmax dim=W keepdims int32");
  CHECK(call(DType::FLOAT16, 3) == "Argmax dim=C keepdims int32");
  CHECK(call(DType::FLOAT16, 1) == "Cast float16->float32, Argmax dim=H keepdims int32");
}

TEST_CASE("a float convolution fits the MLU, with a remark on scales") {
  const TargetTrial trial = mlu_trial([](Sketch& s) { return mlu_conv(s, mlu_weights(s, {4, 3, 3, 2}), 1); });
  CHECK(trial.calls() == "Conv kernel={3,3} stride={1,1} dilation={1,1} pad={2,2}");
  CHECK(trial.done.after->nodes.at(0).remark.find("needs scales") != std::string::npos);
}

// Models that a backend takes, or that a longer search makes fit.

#include "report/fit_text.hpp"
#include "report/short_names.hpp"
#include "support/catch.hpp"
#include "support/layers.hpp"
#include "support/target_trial.hpp"
#include "targets/target_file.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

const Quantization tenths = Quantization::per_tensor(0.1F, -3);

void dense_with_dynamic_batch(Sketch& s, Random& r) {
  s.output(fully_connected_layer(s, r, s.input({DType::FLOAT32, {dynamic_dim, 6}}), 4));
}

// Three times: h = h * 0.5 + x. With `grows`, h also gets a row more. The subgraphs call the batch dynamic.
Model loop_model(bool grows) {
  Model model;
  Sketch outer(model), condition(model), body(model);
  const Type rows{DType::FLOAT32, {dynamic_dim, 4}}, counter{DType::INT32, {}};
  condition.output(condition.make(Op::LESS, {condition.input(counter), condition.int32(3)}, {}, DType::BOOL));
  condition.input(rows);
  condition.input(rows);
  Tensor *count = body.input(counter), *h = body.input(rows), *x = body.input(rows);
  Tensor* next = grows ? body.concatenate({h, x}, 0) : body.add(body.mul(h, body.scalar(0.5F)), x);
  body.output({body.add(count, body.int32(1)), next, x});
  Tensor* input = outer.input(rows);
  const Result result = Result(DType::FLOAT32).shaped(rows.shape);
  outer.output(outer.make_all(Op::WHILE, {outer.int32(0), input, input},
                              {{opt::cond_subgraph_index, 1}, {opt::body_subgraph_index, 2}},
                              {Result(DType::INT32).shaped({}), result, result})[1]);
  return model;
}

}  // namespace

TEST_CASE("a dynamic batch is the stored one for the backends that read only that") {
  for (const char* target : {"tflite-micro", "gpu", "tim-vx"}) {
    CAPTURE(target);
    const TargetTrial trial(target, 1, dense_with_dynamic_batch);
    CHECK(trial.done.before->fits());
    CHECK(open_shape(trial.after.main().outputs()[0]) == Shape{1, 4});
    CHECK(trial.done.fixed_inputs.size() == 1);
    const TargetTrial larger(target, 1, dense_with_dynamic_batch, {.input_shapes = {{"", {5, 6}}}});
    CHECK(open_shape(larger.after.main().outputs()[0]) == Shape{5, 4});
    CHECK(larger.done.fixed_inputs.empty());
  }
  const TargetTrial kept("xnnpack", 1, dense_with_dynamic_batch);
  CHECK(kept.done.before->fits());
  CHECK(open_shape(kept.after.main().outputs()[0]) == Shape{dynamic_dim, 4});
}

TEST_CASE("other dynamic sizes are not taken as stored") {
  for (const Shape& shape : {Shape{dynamic_dim}, Shape{dynamic_dim, dynamic_dim, 3}}) {
    const TargetTrial trial("tflite-micro", 1, [&](Sketch& s, Random&) {
      s.output(s.make(Op::ABS, {s.input({DType::FLOAT32, shape})}));
    });
    CHECK(describe_unsupported_nodes(*trial.done.after, false)
              .at(0)
              .starts_with(
                  "shapes must be static [static-shape]. Remedy: fix the inputs' shapes with --input-shape. In ABS"));
  }
}

TEST_CASE("--input-shape reaches the variables of a loop that keep their shapes, and is not advised again") {
  for (const bool grows : {false, true}) {
    CAPTURE(grows);
    Model model = loop_model(grows);
    const Transformation done =
        transform(model, {.input_shapes = {{"", {2, 4}}}, .target = targets::find_target("tflite-micro")});
    CHECK(done.after->fits() == !grows);
    CHECK(open_shape(model.subgraphs[2].inputs()[1]) == Shape{grows ? dynamic_dim : 2, 4});
    CHECK(open_shape(model.subgraphs[2].inputs()[2]) == Shape{2, 4});
    CHECK(join(describe_unsupported_nodes(*done.after, false)).find("--input-shape") == std::string::npos);
  }
}

TEST_CASE("a dead end among the lowerings leaves enough for the next") {
  const TargetTrial trial("xnnpack", 1, [](Sketch& s, Random&) {
    s.output(s.make(Op::HARD_SWISH, {s.input({DType::INT8, {1, 128, 128, 16}, tenths})}));
  });
  CHECK(trial.leftovers().empty());
}

TEST_CASE("a pixel shuffle of any size fits the Ethos-U") {
  for (const auto& [height, width] : {std::pair<Dim, Dim>{128, 128}, {270, 480}}) {
    CAPTURE(height);
    TargetTrial trial("ethos-u", 1, [height = height, width = width](Sketch& s, Random&) {
      Tensor* x = s.reshape(s.input({DType::INT8, {1, height, width, 48}, tenths}), {1, height, width, 3, 4, 4});
      s.output(s.reshape(s.transpose(x, {0, 1, 4, 2, 5, 3}), {1, 4 * height, 4 * width, 3}));
    });
    CHECK(trial.leftovers().empty());
    const Array pixels = trial.random.array(trial.before.main().inputs()[0]->type);
    CHECK(trial.difference({pixels}) == 0);
  }
}

TEST_CASE("PRELU is recognised in every spelling with SELECT") {
  for (const Op test : {Op::GREATER, Op::GREATER_EQUAL, Op::LESS, Op::LESS_EQUAL})
    for (const bool has_zero_first : {false, true}) {
      TargetTrial trial("xnnpack", 1, [&](Sketch& s, Random& r) {
        Tensor *x = s.input({DType::FLOAT32, {1, 3, 3, 4}}), *zero = s.scalar(0);
        Tensor* holds = s.make(test, has_zero_first ? Tensors{zero, x} : Tensors{x, zero}, {}, DType::BOOL);
        Tensor* scaled = s.mul(x, random_weights(s, r, {4}));
        const bool is_positive = (test == Op::GREATER || test == Op::GREATER_EQUAL) != has_zero_first;
        s.output(
            s.make(Op::SELECT_V2, {holds, is_positive ? x : scaled, is_positive ? scaled : x}, {}, DType::FLOAT32));
      });
      CHECK(operator_names(trial.after.main()) == "PRELU");
      CHECK(trial.difference() == 0);
    }
}

TEST_CASE("a convolution that replaces FULLY_CONNECTED has a bias") {
  const auto board = std::make_shared<targets::Target>(
      targets::parse_target("format = 1\nwithout = ['FULLY_CONNECTED']", "board.toml"));
  const auto build = [](Sketch& s, Random& r) {
    Tensor* weights = s.constant(r.array({DType::INT8, {3, 8}, Quantization::per_tensor(0.01F, 0)}));
    s.output(s.make(Op::FULLY_CONNECTED, {s.input({DType::INT8, {1, 8}, tenths}), weights, nullptr}));
  };
  const TargetTrial trial("", 1, build, {.target = board});
  const auto convolution = std::ranges::find(trial.after.main().nodes(), Op::CONV_2D, &Node::op);
  REQUIRE(convolution != trial.after.main().nodes().end());
  CHECK(convolution->optional_input(2) != nullptr);
}

TEST_CASE("dead channels and operands get ordinary scales for onert") {
  check_lowering("onert", "zero-dead-channels", "tiny-multiplier", [](Sketch& s, Random& r) {
    const std::vector<float> scales{0.01F, 1e-12F, 0.002F, 1e-20F};
    Tensor* filter = s.constant(r.array({DType::INT8, {4, 1, 1, 4}, {scales, {0, 0, 0, 0}}}));
    const Quantization sums{{1e-3F, 1e-13F, 2e-4F, 1e-21F}, {0, 0, 0, 0}};
    Tensor* bias = s.constant(Array::of_integers({DType::INT32, {4}, sums}, {5, INT32_MAX / 2, -7, -INT32_MAX / 2}));
    s.output(s.make(Op::CONV_2D, {s.input({DType::INT8, {1, 3, 3, 4}, tenths}), filter, bias},
                    {{opt::stride_h, 1}, {opt::stride_w, 1}}));
  });
  check_lowering("onert", "zero-dead-operands", "tiny-multiplier", [](Sketch& s, Random&) {
    Tensor* alive = s.input({DType::UINT8, {2, 3}, Quantization::per_tensor(0.1F, 100)});
    s.output(s.make(Op::SUB, {alive, s.input({DType::UINT8, {3}, Quantization::per_tensor(1e-30F, 7)})}));
  });
}

TEST_CASE("long names lose their middle, between whole characters") {
  const std::string start(27, 'a'), end(27, 'z');
  CHECK(with_short_names(cat("the model's ADD '", start, "é0123456789é", end, "' and 'b'")) ==
        cat("the model's ADD '", start, "...é", end, "' and 'b'"));
  CHECK(with_short_names(cat("ADD '", start, end, "'")) == cat("ADD '", start, end, "'"));
}

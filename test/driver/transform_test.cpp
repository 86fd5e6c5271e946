#include "driver/transform.hpp"

#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/rewrite_trial.hpp"
#include "support/single_op.hpp"
#include "targets/target_file.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// Keras's Flatten on a dynamic batch, and an operator after it.
void dynamic_flatten(Sketch& sketch, Random& /*random*/) {
  Tensor* x = sketch.input({DType::FLOAT32, {dynamic_dim, 2, 3}});
  Tensor* shape = sketch.make(Op::SHAPE, {x}, {}, DType::INT32);
  Tensor* batch = sketch.make(Op::STRIDED_SLICE, {shape, sketch.int32s({0}), sketch.int32s({1}), sketch.int32s({1})},
                              {{opt::shrink_axis_mask, 1}});
  Tensor* wanted = sketch.make(Op::PACK, {batch, sketch.int32(6)}, {{opt::values_count, 2}});
  Tensor* flat = sketch.make(Op::RESHAPE, {x, wanted}, {}, Result().shaped({dynamic_dim, 6}));
  sketch.output(sketch.add(flat, flat));
}

void pool_and_strangers(Sketch& sketch, Random& /*random*/) {
  const Options window("ArgmaxPoolOptions",
                       {{opt::filter_height, 2}, {opt::filter_width, 2}, {opt::stride_h, 2}, {opt::stride_w, 2}});
  Tensor* x =
      sketch.custom("MaxPoolWithArgmax", window, {sketch.input({DType::FLOAT32, {1, 4, 4, 1}})}, {{}, DType::INT32})[0];
  const Operation stranger{.op = Op::CUSTOM,
                           .custom = std::make_shared<CustomOperator>(CustomOperator{.name = "Odd\n"})};
  for (int i = 0; i < 2; ++i) x = sketch.make_all(stranger, {x}, {Result().shaped(x->shape())})[0];
  sketch.output(x);
}

}  // namespace

TEST_CASE("--input-shape folds shape arithmetic into one static RESHAPE") {
  RewriteTrial trial(1, dynamic_flatten);
  transform(trial.after, {});
  CHECK(operator_names(trial.after.main()) == "SHAPE STRIDED_SLICE PACK RESHAPE ADD");

  transform(trial.after, {.input_shapes = {InputShape::parse("in0=5,2,3")}});
  CHECK(operator_names(trial.after.main()) == "RESHAPE ADD");
  CHECK(open_shape(trial.after.main().outputs()[0]) == Shape{5, 6});
  CHECK(trial.difference() == 0);
}

TEST_CASE("a shape that the model cannot take is an error that names the node") {
  RewriteTrial trial(1, dynamic_flatten);
  CHECK_FAILS_WITH(transform(trial.after, {.input_shapes = {InputShape::parse("5,2,4")}}),
                   "[5,2,4] cannot become [5,6]");
}

TEST_CASE("after a fixed size is changed, shapes that cannot be inferred are dynamic") {
  RewriteTrial trial(1, pool_and_strangers);
  transform(trial.after, {.input_shapes = {InputShape::parse("1,8,8,1")}});
  CHECK(trial.after.main().nodes().front().output()->shape() == Shape{1, 4, 4, 1});
  CHECK(!trial.after.main().outputs()[0]->is_static());
}

TEST_CASE("an unknown custom operator is kept with one warning, and a kept one with none") {
  RewriteTrial trial(1, pool_and_strangers);
  CHECK(transform(trial.after, {.kept_custom = {"MaxPoolWithArgmax", "Odd\n"}}).warnings.empty());
  CHECK(trial.after.main().nodes().front().op == Op::CUSTOM);

  const Transformation done = transform(trial.after, {.kept_custom = {"Absent"}});
  CHECK(done.warning_lines(true).size() == 3);
  REQUIRE(done.warning_lines().size() == 2);
  CHECK(done.warning_lines()[0].ends_with(
      " and 1 more: opfit does not know the custom operator 'Odd\\x0a', and keeps it"));
  CHECK(done.warning_lines()[1] == "there is no custom operator 'Absent' to keep");
  CHECK(operator_names(trial.after.main()) == "MAX_POOL_2D Odd\\x0a Odd\\x0a");
}

TEST_CASE("a custom operator whose operands make no sense is kept, with a warning") {
  RewriteTrial trial(1, pool_and_strangers);
  trial.after.main().inputs()[0]->type.shape = {4, 4};
  const Transformation done = transform(trial.after, {.kept_custom = {"Odd\n"}});
  REQUIRE(done.warnings.size() == 1);
  CHECK(done.warnings[0].cause.ends_with("stays a custom operator: the input has shape [4,4], expected rank 4"));
}

TEST_CASE("a copy keeps LiteRT from writing over a tensor that is read again later") {
  const bool is_read_later = GENERATE(true, false);
  RewriteTrial trial(1, [&](Sketch& sketch, Random&) {
    Tensor* x = sketch.input({DType::FLOAT32, {2, 3}});
    Tensor* sum = sketch.add(sketch.mul(x, x), x);
    if (!is_read_later) sketch.output(sketch.make(Op::ABS, {sum}));
    Tensor* flat = sketch.reshape(sum, {6});
    sketch.output(sketch.make(Op::EXP, {sketch.mul(flat, sketch.scalar(-1))}));
    if (is_read_later) sketch.output(sketch.make(Op::ABS, {sum}));
  });
  const TransformOptions options{.input_shapes = {InputShape::parse("2,3")}};
  transform(trial.after, options);
  CHECK(operator_names(trial.after.main()) ==
        (is_read_later ? "MUL ADD RESHAPE SLICE MUL EXP ABS" : "MUL ADD ABS RESHAPE MUL EXP"));
  CHECK(trial.difference() == 0);
  CHECK(transform(trial.after, options).rewrites.empty());
}

TEST_CASE("no rewrite moves the reading of a variable, and none is made where an operator writes one") {
  Model model;
  Sketch sketch(model);
  Tensor* state = model.main().add_tensor("state", {DType::FLOAT32, {2, 3}});
  state->is_variable = true;
  Tensor* flat = sketch.reshape(state, {6});
  sketch.output(sketch.reshape(flat, {3, 2}));
  const TransformOptions options{.target = targets::find_target("xnnpack")};
  CHECK(transform(model, options).rewrites.empty());
  flat->is_variable = true;
  CHECK(transform(model, options).rewrites.empty());  // it fits as it is
  CHECK_FAILS_WITH(transform(model, {.optimize = true}), "its result is a variable tensor");
}

TEST_CASE("an input that was marked dynamic afterwards makes dynamic what follows from it") {
  Model model;
  Sketch sketch(model);
  Tensor* x = sketch.input({DType::FLOAT32, {1, 4}});
  Tensor* positive = sketch.make(Op::RELU, {x});
  sketch.output(sketch.make(Op::REVERSE_V2, {positive, sketch.int32s({1})}));
  x->set_signature({1, dynamic_dim});
  transform(model, {.target = targets::find_target("xnnpack")});
  CHECK(positive->signature() == Shape{1, dynamic_dim});
  CHECK(operator_names(model.main()) == "RELU REVERSE_V2");
}

TEST_CASE("a subgraph is lowered for the size that --input-shape gives its argument") {
  for (const Dim length : {4, 6}) {
    Model model;
    Sketch caller(model);
    Sketch branch(model);
    branch.output(branch.make(Op::REVERSE_V2, {branch.input({DType::FLOAT32, {4}}), branch.int32s({0})}));
    const Tensors operands{caller.input({DType::BOOL}), caller.input({DType::FLOAT32, {4}})};
    caller.output(caller.make(Op::IF, operands, {{opt::then_subgraph_index, 1}, {opt::else_subgraph_index, 1}},
                              Result(DType::FLOAT32).shaped({4})));
    transform(model, {.input_shapes = {{"1", {length}}}, .target = targets::find_target("xnnpack")});
    CHECK(operator_names(model.subgraphs[1]).starts_with("SLICE"));
    const Array x = Random(1).array({DType::FLOAT32, {length}});
    Reals reversed = x.reals();
    std::ranges::reverse(reversed);
    CHECK(runtime::Interpreter(model).run({Array::of_integers({DType::BOOL}, {1}), x})[0].reals() == reversed);
  }
}

TEST_CASE("dynamic-range quantisation stores an embedding table as int8, with a scale for each row") {
  Model model;
  Sketch s(model);
  Tensor* table = s.constant(Random(1).array({DType::FLOAT32, {64, 32}}));
  s.output(s.make(Op::EMBEDDING_LOOKUP, {s.input({DType::INT32, {3}}), table}));
  transform(model, {.quantization = quantizer::Request{.mode = quantizer::Mode::dynamic}});
  const Tensor* stored = model.main().nodes().front().input(In::data);
  CHECK(stored->dtype() == DType::INT8);
  CHECK(stored->quant().scales.size() == 64);
}

#include <array>
#include <cmath>

#include "kernels/convolution/vector_kernels.hpp"
#include "runtime/interpreter.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/sketch.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

struct FusedRun {
  std::vector<std::string> kernels;  // for each step, without the instruction set
  ptrdiff_t followers = 0;           // operators that ran on the results of a step as they came
  double error = 0;                  // against an unfused run, over the largest result
};

FusedRun run_fused(const Model& model, Random& random) {
  std::vector<Array> inputs;
  for (const Tensor* input : model.subgraphs[0].inputs()) inputs.push_back(random.array(input->type));
  FusedRun run;
  const auto got = runtime::Interpreter(model)
                       .run(inputs,
                            [&](const runtime::FinishedStep& step) {
                              run.followers += std::ranges::count(step.kernel, '+');
                              if (!step.is_constant)
                                run.kernels.emplace_back(step.kernel.substr(0, step.kernel.find(' ')));
                            })[0]
                       .reals();
  const auto want = runtime::Interpreter(model, {.fuses = false}).run(inputs)[0].reals();
  double peak = 0;
  for (const double value : want) peak = std::max(peak, std::fabs(value));
  for (size_t i = 0; i < want.size(); ++i)
    if (const double error = std::fabs(got[i] - want[i]) / peak; !(error <= run.error)) run.error = error;
  return run;
}

Tensor* float_input(Sketch& sketch, const Shape& shape) { return sketch.input({DType::FLOAT32, shape}); }

}  // namespace

TEST_CASE("x times its logistic function is one step, unless something else reads the gate") {
  Random random(1);
  for (const bool exposes_gate : {false, true}) {
    Model model;
    Sketch sketch(model);
    Tensor* x = float_input(sketch, {3, 37});
    Tensor* gate = sketch.make(Op::LOGISTIC, {x});
    Tensor* y = sketch.make(Op::RELU_N1_TO_1, {sketch.mul(gate, x)});
    sketch.output(exposes_gate ? Tensors{y, gate} : Tensors{y});
    const FusedRun run = run_fused(model, random);
    CHECK(run.kernels.size() == 1);
    CHECK(run.followers == (exposes_gate ? 1 : 0));
    CHECK(run.error == 0);
  }
}

TEST_CASE("attention is one step, with any scales and masks") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    Model model;
    Sketch sketch(model);
    const Dim batch = 2, heads = 3, queries = random.between(1, 9), keys = random.between(1, 20);
    const Dim depth = seed % 2 == 0 ? 3 : 16, value_depth = seed % 2 == 0 ? 5 : 80;  // Whole vectors are not packed.
    const bool keys_are_rows = random.coin();
    Tensor* scores = sketch.make(
        Op::BATCH_MATMUL,
        {float_input(sketch, {batch * heads, queries, depth}),
         float_input(sketch, keys_are_rows ? Shape{batch * heads, keys, depth} : Shape{batch * heads, depth, keys})},
        {{opt::adj_y, keys_are_rows}});
    scores = sketch.reshape(scores, {batch, heads, queries, keys});
    for (int64_t i = random.between(0, 2); i > 0; --i) {
      Shape shape = scores->shape();
      for (Dim& size : shape) size = random.coin() ? size : 1;
      const int64_t choice = random.between(0, 4);
      if (choice == 0) scores = sketch.make(Op::DIV, {scores, sketch.scalar(8)});
      if (choice == 1) scores = sketch.mul(sketch.scalar(0.25), scores);
      if (choice == 2) scores = sketch.add(scores, sketch.scalar(0));
      if (choice == 3) scores = sketch.add(float_input(sketch, shape), scores);
      if (choice == 4)
        scores = sketch.make(Op::SUB, {scores, float_input(sketch, Shape(shape.begin() + 1, shape.end()))});
    }
    Tensor* shares = sketch.make(Op::SOFTMAX, {scores}, {{opt::beta, 0.5F}});
    sketch.output(sketch.make(Op::BATCH_MATMUL, {shares, float_input(sketch, {batch, heads, keys, value_depth})}));
    const FusedRun run = run_fused(model, random);
    CAPTURE(seed);
    CHECK(run.kernels == std::vector<std::string>{"attention"});
    CHECK(run.error < 2e-6);
  }
}

TEST_CASE("what only resembles attention runs step by step") {
  enum Flaw : uint8_t { other_rows, other_heads, shared_values, subtracted_scores, negative_beta, exposed_shares };
  for (const Flaw flaw : {other_rows, other_heads, shared_values, subtracted_scores, negative_beta, exposed_shares}) {
    Random random(flaw);
    Model model;
    Sketch sketch(model);
    Tensor* scores = sketch.make(Op::BATCH_MATMUL, {float_input(sketch, {2, 4, 3}), float_input(sketch, {2, 3, 6})});
    if (flaw == subtracted_scores) scores = sketch.make(Op::SUB, {sketch.scalar(1), scores});
    if (flaw == other_rows) scores = sketch.reshape(scores, {2, 6, 4});
    Tensor* shares = sketch.make(Op::SOFTMAX, {scores}, {{opt::beta, flaw == negative_beta ? -1.0F : 1.0F}});
    const Dim heads = flaw == other_heads ? 4 : 2;
    Tensor* y = sketch.make(Op::BATCH_MATMUL, {sketch.reshape(shares, {heads, 8 / heads, 6}),
                                               float_input(sketch, {flaw == shared_values ? 1 : heads, 6, 5})});
    sketch.output(flaw == exposed_shares ? Tensors{y, shares} : Tensors{y});
    const FusedRun run = run_fused(model, random);
    CAPTURE(flaw);
    CHECK(std::ranges::count(run.kernels, "attention") == 0);
    CHECK(run.error == 0);
  }
}

TEST_CASE("a NaN or a no-data value spoils only the windows that hold it") {
  Model model;
  Sketch s(model);
  Random random(1);
  const Type image{DType::FLOAT32, {1, 16, 16, 32}};
  s.output(s.make(Op::CONV_2D,
                  {s.input(image), s.constant(random.array({DType::FLOAT32, {32, 3, 3, 32}})),
                   s.floats(std::vector<float>(32), {32})},
                  {{opt::padding, Padding::SAME}, {opt::stride_h, 1}, {opt::stride_w, 1}}));
  runtime::Interpreter interpreter(model);
  std::vector<double> pixels = random.array(image).reals();
  const std::vector<double> clean = interpreter.run({Array::of_reals(image, pixels)})[0].reals();
  for (const double outlier : {double{NAN}, -3.4e38, -99999.0}) {
    pixels[(5 * 16 + 5) * 32 + 7] = outlier;
    const std::vector<double> found = interpreter.run({Array::of_reals(image, pixels)})[0].reals();
    size_t spoiled = 0;
    for (size_t i = 0; i < found.size(); ++i) spoiled += std::abs(found[i] - clean[i]) < 1e-2 ? 0 : 1;
    CHECK(spoiled == 9 * 32);
  }
}

TEST_CASE("Winograd's kernel is kept from convolutions whose ties matter") {
  for (const Op last : {Op::TANH, Op::FLOOR, Op::EQUAL}) {
    Random random(1);
    Model model;
    Sketch sketch(model);
    Tensor* y = sketch.make(
        Op::CONV_2D,
        {float_input(sketch, {1, 24, 24, 16}), sketch.constant(random.array({DType::FLOAT32, {16, 3, 3, 16}}))},
        {{opt::padding, Padding::SAME}, {opt::stride_h, 1}, {opt::stride_w, 1}});
    y = sketch.mul(y, sketch.scalar(0.002));
    sketch.output(last == Op::EQUAL ? sketch.make(last, {y, y}, {}, {DType::BOOL}) : sketch.make(last, {y}));
    const FusedRun run = run_fused(model, random);
    CHECK(run.kernels.at(0) == (last == Op::TANH ? "winograd" : "gemm"));
    CHECK(run.error < 1e-5);
  }
}

TEST_CASE("a convolution takes in the PAD before it and the RELU after it, with the same results") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    Model model;
    Sketch sketch(model);
    const DType dtype = random.pick({DType::FLOAT32, DType::INT8, DType::UINT8});
    const bool is_float = dtype == DType::FLOAT32;
    const Type input =
        random.type(dtype, {random.between(1, 2), random.between(5, 12), random.between(5, 12), random.between(1, 9)});
    Integers amounts(8);
    for (size_t i = 2; i < 6; ++i) amounts[i] = random.between(0, 4);
    Tensor* padded = sketch.make(Op::PAD, {sketch.input(input), sketch.int32s(amounts, {4, 2})});

    Type filter = random.type(dtype, {1, random.between(1, 3), random.between(1, 3), input.shape[3]});
    if (dtype == DType::INT8) filter.quant.zero_points = {0};
    const Settings settings{{opt::padding, random.pick({Padding::SAME, Padding::VALID})},
                            {opt::stride_h, random.between(1, 3)},
                            {opt::stride_w, random.between(1, 3)},
                            {opt::dilation_w_factor, random.between(1, 2)}};
    Tensor* y =
        sketch.make(random.pick({Op::CONV_2D, Op::DEPTHWISE_CONV_2D}), {padded, sketch.constant(random.array(filter))},
                    settings, {dtype, is_float ? Quantization() : Quantization::per_tensor(2, 60)});
    sketch.output(sketch.make(random.pick({Op::RELU, Op::RELU6}), {y}));

    const std::vector<Array> inputs{random.array(input)};
    ptrdiff_t passes = 0;
    const auto count_passes = [&](const runtime::FinishedStep& step) {
      passes += 1 + std::ranges::count(step.kernel, '+');
    };
    const Array fused = runtime::Interpreter(model).run(inputs, count_passes)[0];
    CAPTURE(seed);
    CHECK(passes == (is_float ? 1 : 2));
    CHECK(fused.reals() == runtime::Interpreter(model, {.fuses = false}).run(inputs)[0].reals());
  }
}

TEST_CASE("expand, depthwise and project run in tiles when they are large, with the same results", "[threads]") {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    Model model;
    Sketch sketch(model);
    const DType dtype = std::array{DType::FLOAT32, DType::INT8, DType::FLOAT32, DType::UINT8}[seed % 4];
    const bool is_float = dtype == DType::FLOAT32, expands = seed < 8;
    const Dim wide = random.pick({24, 72}), batch = random.between(1, 2), width = random.between(49, 60);
    const Dim height = (is_float ? 800'000 : 3'200'000) / (batch * width * wide) + random.between(1, 4);
    const auto layer = [&](Op op, Tensor* x, const Shape& shape, const Settings& settings) {
      Type filter = random.type(dtype, shape);
      if (dtype == DType::INT8) filter.quant.zero_points = {0};
      if (dtype == DType::UINT8) filter.quant.zero_points = {120};
      const float scale = is_float ? 0 : 300 * x->quant().scale() * filter.quant.scale();
      return sketch.make(op, {x, sketch.constant(random.array(filter))}, settings,
                         {dtype, is_float ? Quantization() : Quantization::per_tensor(scale, 60)});
    };
    const Settings pointwise{{opt::stride_h, 1}, {opt::stride_w, 1}};
    const Type input = random.type(dtype, {batch, height, width, expands ? 5 : wide});
    Tensor* const x = sketch.input(input);
    const Dim side = random.pick({3, 3, 5}), stride = random.between(1, 2),
              dilation = is_float && stride == 2 ? 1 : random.between(1, 3);
    Tensor* y = layer(Op::DEPTHWISE_CONV_2D, expands ? layer(Op::CONV_2D, x, {wide, 1, 1, 5}, pointwise) : x,
                      {1, side, side, wide},
                      {{opt::padding, Padding::SAME},
                       {opt::stride_h, stride},
                       {opt::stride_w, stride},
                       {opt::dilation_h_factor, dilation},
                       {opt::dilation_w_factor, dilation}});
    y = layer(Op::CONV_2D, y, {5, 1, 1, wide}, pointwise);
    sketch.output(is_float ? sketch.make(Op::TANH, {sketch.make(Op::RELU, {y})}) : y);

    const std::vector<Array> inputs{random.array(input)};
    std::vector<std::string> steps;
    const auto note = [&](const runtime::FinishedStep& step) {
      steps.emplace_back(step.kernel.substr(0, step.kernel.find(' ')));
    };
    const Array fused = runtime::Interpreter(model, {.threads = 1 + static_cast<int>(seed % 3)}).run(inputs, note)[0];
    CAPTURE(seed);
    if (is_float || kernels::convolution_kernels(kernels::best_isa())->dot_depthwise)
      CHECK(steps == std::vector<std::string>{"bottleneck"});
    CHECK(fused == runtime::Interpreter(model, {.fuses = false}).run(inputs)[0]);
  }
}

TEST_CASE("elementwise operators run on a layer's results as they come, with the same results") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    Model model;
    Sketch sketch(model);
    const Dim channels = random.pick({3, 16, 40});
    const Shape image{1, random.between(1, 40), random.between(1, 40), channels};
    Tensors values{float_input(sketch, image)};
    const Array filter = random.array({DType::FLOAT32, {channels, 1, 1, channels}});
    for (int i = 0; i < 8; ++i) {
      Tensor *x = values.back(), *other = values[random.between(0, std::ssize(values) - 1)];
      const int64_t choice = random.between(0, 5);
      values.push_back(choice == 0   ? sketch.make(Op::CONV_2D, {x, sketch.constant(filter), nullptr},
                                                   {{opt::stride_h, 1}, {opt::stride_w, 1}})
                       : choice == 1 ? sketch.add(other, x)
                       : choice == 2 ? sketch.mul(x, float_input(sketch, {channels}))
                       : choice == 3 ? sketch.mul(x, sketch.make(Op::LOGISTIC, {x}))
                       : choice == 4
                           ? sketch.reshape(sketch.make(Op::GELU, {sketch.reshape(x, {image.elements()})}), image)
                           : sketch.make(Op::RELU, {other}));
    }
    sketch.output({values.back(), values[random.between(1, 7)]});
    std::vector<Array> inputs;
    for (const Tensor* input : model.main().inputs()) inputs.push_back(random.array(input->type));
    CAPTURE(seed);
    CHECK(runtime::Interpreter(model, {.threads = 1 + static_cast<int>(seed % 2)}).run(inputs) ==
          runtime::Interpreter(model, {.fuses = false}).run(inputs));
  }
}

TEST_CASE("a normalisation's statistics take one pass each, and its scaling one more") {
  Random random(1);
  Model model;
  Sketch sketch(model);
  Tensor* x = float_input(sketch, {5, 150});
  const auto row_means = [&](Tensor* rows) {
    return sketch.make(Op::MEAN, {rows, sketch.int32s({-1})}, {{opt::keep_dims, true}});
  };
  Tensor* mean = row_means(x);
  Tensor* scale = sketch.make(Op::RSQRT, {row_means(sketch.make(Op::SQUARED_DIFFERENCE, {x, mean}))});
  sketch.output(sketch.mul(sketch.mul(sketch.make(Op::SUB, {x, mean}), scale), float_input(sketch, {150})));
  const FusedRun run = run_fused(model, random);
  CHECK(run.kernels == std::vector<std::string>{"axis", "mean", "unary", "binary"});
  CHECK(run.error < 1e-6);
}

TEST_CASE("attention reads its operands through their transposes") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    Model model;
    Sketch sketch(model);
    const bool keeps_last_axes = seed % 4 == 0;
    const auto transposed = [&](Dim rows, Dim columns) {
      const Shape wanted{2, 3, rows, columns};
      Integers order{0, 1, 2, 3};
      for (int i = keeps_last_axes ? 2 : 3; i > 0; --i) std::swap(order[i], order[random.between(0, i)]);
      Shape stored = wanted;
      for (int axis = 0; axis < 4; ++axis) stored[order[axis]] = wanted[axis];
      Tensor* x = sketch.transpose(float_input(sketch, stored), order);
      return seed % 2 == 0 ? x : sketch.reshape(x, {6, rows, columns});
    };
    const Dim queries = random.between(1, 5), keys = random.between(1, 20), depth = random.between(1, 5);
    Tensor* scores = sketch.make(Op::BATCH_MATMUL, {transposed(queries, depth), transposed(depth, keys)});
    sketch.output(
        sketch.make(Op::BATCH_MATMUL, {sketch.make(Op::SOFTMAX, {scores}, {{opt::beta, 1.0F}}), transposed(keys, 4)}));
    const FusedRun run = run_fused(model, random);
    CAPTURE(seed);
    CHECK(run.error < 1e-6);
    if (keeps_last_axes) CHECK(run.kernels == std::vector<std::string>{"attention"});
  }
}

TEST_CASE("a cache is updated where it lies, and another run gives the same results") {
  Random random(1);
  Model model;
  Sketch sketch(model);
  Tensor *cache = float_input(sketch, {1000, 8}), *row = float_input(sketch, {1, 8});
  sketch.output(sketch.make(Op::DYNAMIC_UPDATE_SLICE, {cache, row, sketch.int32s({7, 0})}));
  const std::vector inputs{random.array(cache->type), random.array(row->type)};
  runtime::Interpreter interpreter(model);
  const std::vector<Array> first = interpreter.run(inputs);
  interpreter.invoke();
  CHECK(interpreter.arena_size() < cache->type.byte_size());
  CHECK(interpreter.outputs() == first);
  CHECK(first == runtime::Interpreter(model, {.fuses = false}).run(inputs));
}

TEST_CASE("a cache that is fed back keeps its rows, even when another input changes shape") {
  Model model;
  Sketch sketch(model);
  Tensor *rows = sketch.input({DType::FLOAT32, {1, 2}}), *cache = float_input(sketch, {4, 2});
  Tensor* updated = sketch.make(Op::DYNAMIC_UPDATE_SLICE, {cache, rows, sketch.input({DType::INT32, {2}})});
  sketch.output({updated, sketch.make(Op::SUM, {updated, sketch.int32s({1})})});
  runtime::Interpreter interpreter(model);
  const auto floats = [](const Shape& shape, const std::vector<double>& values) {
    return Array::of_reals({DType::FLOAT32, shape}, values);
  };
  interpreter.feed_back(0, 1, floats({4, 2}, {0, 0, 0, 0, 0, 0, 50, 50}));
  const auto sums_after = [&](int64_t row, const std::vector<double>& values) {
    return interpreter.run(
        {floats({std::ssize(values) / 2, 2}, values), Array::of_integers({DType::INT32, {2}}, {row, 0})});
  };
  CHECK(sums_after(0, {1, 2}) == std::vector{floats({4}, {3, 0, 0, 100})});
  CHECK(sums_after(1, {3, 4}) == std::vector{floats({4}, {3, 7, 0, 100})});
  CHECK(sums_after(2, {5, 6, 7, 8}) == std::vector{floats({4}, {3, 7, 11, 15})});
}

TEST_CASE("what reads a variable is planned and fused, unless the variable changes shape") {
  for (const bool grows : {false, true}) {
    Model model;
    Sketch sketch(model), initializer(model);
    const auto handle = [](Sketch& s) {
      Tensor* made = s.graph().add_tensor("handle", {DType::RESOURCE});
      s.graph().add_node(
          {.op = Op::VAR_HANDLE, .options = Options("VarHandleOptions", {{opt::shared_name, std::string("past")}})}, {},
          {made});
      return made;
    };
    initializer.graph().add_node({.op = Op::ASSIGN_VARIABLE}, {handle(initializer), initializer.floats({1}, {1})}, {});
    Graph& graph = sketch.graph();
    graph.add_node({.op = Op::CALL_ONCE, .options = Options("CallOnceOptions", {{opt::init_subgraph_index, 1}})}, {},
                   {});
    Tensor* past = graph.add_tensor("past", {DType::FLOAT32, {1}});
    graph.add_node({.op = Op::READ_VARIABLE}, {handle(sketch)}, {past});
    Tensor* sum = sketch.add(sketch.add(past, past), float_input(sketch, {1}));
    graph.add_node({.op = Op::ASSIGN_VARIABLE}, {handle(sketch), grows ? sketch.concatenate({sum, past}, 0) : sum}, {});
    sketch.output(sum);

    runtime::Interpreter interpreter(model);
    const std::vector inputs{Array::of_reals({DType::FLOAT32, {1}}, {1})};
    bool is_fused = false;
    CHECK(interpreter
              .run(inputs, [&](const runtime::FinishedStep& step) { is_fused |= step.kernel.ends_with("+ ADD"); })[0]
              .reals() == std::vector{3.0});
    CHECK(interpreter.run(inputs)[0].reals() == (grows ? std::vector{7.0, 3.0} : std::vector{7.0}));
    CHECK(is_fused == !grows);
  }
}

TEST_CASE("weights that were packed for one number of rows serve any other") {
  Random random(1);
  Model model;
  Sketch sketch(model);
  Tensor *x = float_input(sketch, {dynamic_dim, 24}),
         *weights = sketch.constant(random.array({DType::FLOAT32, {24, 24}}));
  Tensor* hidden = sketch.make(Op::FULLY_CONNECTED, {x, weights, nullptr});
  sketch.output(
      sketch.make(Op::FULLY_CONNECTED, {hidden, weights, sketch.constant(random.array({DType::FLOAT32, {24}}))}));
  runtime::Interpreter reused(model);
  for (const Dim rows : {1, 30, 2}) {
    const std::vector inputs{random.array({DType::FLOAT32, {rows, 24}})};
    const std::vector<double> got = reused.run(inputs)[0].reals();
    const std::vector<double> want = runtime::Interpreter(model, {.isa = kernels::Isa::scalar}).run(inputs)[0].reals();
    CHECK(std::ranges::equal(got, want, [](double a, double b) { return std::fabs(a - b) < 1e-3; }));
  }
}

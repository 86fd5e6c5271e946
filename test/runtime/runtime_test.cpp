#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

TEST_CASE("an interpreter plans again when the inputs change shape") {
  SingleOp add(Op::ADD);
  runtime::Interpreter interpreter(add.input(floats({1}, {0})).constant(floats({}, {10})).model());
  CHECK(interpreter.run({floats({1}, {1})})[0] == floats({1}, {11}));
  CHECK(interpreter.run({floats({1, 2}, {2, 3})})[0] == floats({1, 2}, {12, 13}));
  CHECK_FAILS_WITH(interpreter.run({int32s({1}, {1})}), "input 'in0' takes float32 but was given int32");
}

TEST_CASE("a dynamic node follows its shape operand from run to run") {
  const Array data = floats({4}, {1, 2, 3, 4});
  SingleOp reshape(Op::RESHAPE);
  runtime::Interpreter interpreter(reshape.input(data).input(int32s({2}, {0, 0})).model());
  CHECK(interpreter.run({data, int32s({2}, {1, 4})})[0].type.shape == Shape{1, 4});
  CHECK_FAILS_WITH(interpreter.run({data, int32s({2}, {3, 3})}), "RESHAPE 'out0': shape [4] cannot become [3,3]");
  CHECK(interpreter.run({data, int32s({2}, {2, 2})})[0] == floats({2, 2}, {1, 2, 3, 4}));
}

TEST_CASE("everything that the runtime lacks is listed at once") {
  Model model;
  Graph& graph = model.subgraphs.emplace_back();
  Tensor* text = graph.add_tensor("text", {DType::STRING});
  graph.add_input(text);
  for (const Op op : {Op::SKIP_GRAM, Op::ADD, Op::SKIP_GRAM})
    graph.add_node({.op = op}, {text, text}, {graph.add_tensor("", {DType::STRING})});
  CHECK_FAILS_WITH(runtime::Interpreter(model), "the runtime lacks: ADD on string; SKIP_GRAM (2 times)");
}

TEST_CASE("a tensor over the memory limit is refused before it is allocated") {
  SingleOp range(Op::RANGE);
  range.input(int32s({}, {0})).input(int32s({}, {1 << 30})).input(int32s({}, {1}));
  CHECK_FAILS_WITH(range.run({.memory_limit = 1 << 20}), "over the memory limit of 1 MiB");
}

TEST_CASE("the work limit counts each run afresh, with what a window repeats") {
  const Array image = Random(1).array({DType::FLOAT32, {1, 32, 32, 1}});
  const auto run_twice = [&](int side) {
    SingleOp pool(Op::MAX_POOL_2D,
                  {{opt::filter_height, side}, {opt::filter_width, side}, {opt::stride_h, 1}, {opt::stride_w, 1}});
    runtime::Interpreter interpreter(pool.input(image).model(), {.work_limit = 150'000});
    interpreter.run({image});
    return interpreter.run({image})[0];
  };
  CHECK(run_twice(1) == image);
  CHECK_FAILS_WITH(run_twice(32), "MAX_POOL_2D 'out0': a run takes 3.4e+07 operations or more, over the work limit");
}

TEST_CASE("a kernel's copy of the weights counts against the memory limit") {
  SingleOp layer(Op::FULLY_CONNECTED);
  layer.input(Random(1).array({DType::FLOAT32, {1, 64}})).constant(Random(2).array({DType::FLOAT32, {64, 64}}));
  CHECK_FAILS_WITH(layer.run({.memory_limit = 16'000}), "over the memory limit");
  CHECK(layer.run({.memory_limit = 20'000}).type.shape == Shape{1, 64});
}

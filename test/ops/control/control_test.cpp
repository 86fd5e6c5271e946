#include "ops/operators.hpp"
#include "support/catch.hpp"
#include "support/single_op.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// A subgraph in the making. Shapes are left to the runtime.
struct Body {
  explicit Body(Model& model) : graph(model.subgraphs.emplace_back()) {}

  Tensor* input(DType dtype = DType::INT32) {
    graph.add_input(graph.add_tensor("input", {dtype}));
    return graph.inputs().back();
  }
  Tensor* number(int32_t value) { return graph.add_tensor("number", {DType::INT32}, int32s({}, {value}).data); }
  Tensors node(Op op, const Tensors& inputs, const std::vector<DType>& results, const Settings& settings = {}) {
    Tensors outputs;
    for (const DType dtype : results) outputs.push_back(graph.add_tensor("result", {dtype}));
    graph.add_node({.op = op, .options = Options(ops::find_definition(op)->options_table, settings)}, inputs, outputs);
    return outputs;
  }
  Tensor* add(Tensor* a, Tensor* b) { return node(Op::ADD, {a, b}, {DType::INT32})[0]; }
  void give(const Tensors& outputs) {
    for (Tensor* output : outputs) graph.add_output(output);
  }

  Graph& graph;
};

// while (a < 100) (a, b) = (b, a + b), with an input that the body passes straight on to another place.
Model fibonacci() {
  Model model;
  Body main(model);
  Body condition(model);
  Body step(model);
  main.give(main.node(Op::WHILE, {main.input(), main.input()}, {DType::INT32, DType::INT32},
                      {{opt::cond_subgraph_index, 1}, {opt::body_subgraph_index, 2}}));
  const Tensors tested{condition.input(), condition.input()};
  condition.give(condition.node(Op::LESS, {tested[0], condition.number(100)}, {DType::BOOL}));
  const Tensors pair{step.input(), step.input()};
  step.give({pair[1], step.add(pair[0], pair[1])});
  return model;
}

}  // namespace

TEST_CASE("WHILE runs its body any number of times, up to the loop limit") {
  const Model model = fibonacci();
  runtime::Interpreter interpreter(model, {.loop_limit = 1000});
  CHECK(interpreter.run({int32s({}, {0}), int32s({}, {1})}) == std::vector{int32s({}, {144}), int32s({}, {233})});
  CHECK(interpreter.run({int32s({}, {100}), int32s({}, {7})}) == std::vector{int32s({}, {100}), int32s({}, {7})});
  CHECK_FAILS_WITH(interpreter.run({int32s({}, {0}), int32s({}, {0})}), "over the loop limit of 1000");
}

TEST_CASE("IF runs one branch, a composite its decomposition, and neither may call itself") {
  Model model;
  Body main(model);
  Body twice(model);
  Body endless(model);
  main.give(main.node(Op::IF, {main.input(DType::BOOL), main.input()}, {DType::INT32},
                      {{opt::then_subgraph_index, 1}, {opt::else_subgraph_index, 2}}));
  Tensor* x = twice.input();
  twice.give({twice.add(x, x)});
  endless.give(endless.node(Op::STABLEHLO_COMPOSITE, {endless.input()}, {DType::INT32},
                            {{opt::decomposition_subgraph_index, 2}}));
  const auto run = [&](int64_t condition) {
    return runtime::Interpreter(model).run({Array::of_integers({DType::BOOL}, {condition}), int32s({2}, {3, 4})})[0];
  };
  CHECK(run(1) == int32s({2}, {6, 8}));
  CHECK_FAILS_WITH(run(0), "a subgraph calls itself");
  endless.graph.nodes().front().options.set({opt::decomposition_subgraph_index, 1});
  CHECK(run(0) == int32s({2}, {6, 8}));
}

TEST_CASE("a variable is initialised once and keeps its value from run to run") {
  Model model;
  Body main(model);
  Body initialiser(model);
  const auto handle = [](Body& body) {
    return body.node(Op::VAR_HANDLE, {}, {DType::RESOURCE}, {{opt::shared_name, std::string("total")}})[0];
  };
  initialiser.node(Op::ASSIGN_VARIABLE, {handle(initialiser), initialiser.number(10)}, {});
  main.node(Op::CALL_ONCE, {}, {}, {{opt::init_subgraph_index, 1}});
  Tensor* total = handle(main);
  Tensor* sum = main.add(main.node(Op::READ_VARIABLE, {total}, {DType::INT32})[0], main.input());
  main.node(Op::ASSIGN_VARIABLE, {total, sum}, {});
  main.give({sum});

  runtime::Interpreter interpreter(model);
  CHECK(interpreter.run({int32s({}, {1})})[0] == int32s({}, {11}));
  CHECK(interpreter.run({int32s({}, {5})})[0] == int32s({}, {16}));
  main.graph.detach(&main.graph.nodes().front());
  CHECK_FAILS_WITH(runtime::Interpreter(model).run({int32s({}, {1})}), "has not been assigned");
}

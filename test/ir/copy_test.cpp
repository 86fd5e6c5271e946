#include "ir/copy.hpp"

#include "ir/invariants.hpp"
#include "ir/retype.hpp"
#include "support/catch.hpp"
#include "support/message.hpp"

using namespace opfit;
using namespace opfit::test;

namespace {

// d = NEG(c), where c = ADD(b, y) and b = ABS(x). The tensors' ids are in the order x, y, b, c, d.
Model three_steps() {
  Model model;
  Graph& graph = model.subgraphs.emplace_back();
  Tensors t;
  for (const char* name : {"x", "y", "b", "c", "d"}) t.push_back(graph.add_tensor(name, {DType::FLOAT32, {2}}));
  graph.add_input(t[0]);
  graph.add_input(t[1]);
  graph.add_node({.op = Op::ABS}, {t[0]}, {t[2]});
  graph.add_node({.op = Op::ADD}, {t[2], t[1]}, {t[3]});
  graph.add_node({.op = Op::NEG}, {t[3]}, {t[4]});
  graph.add_output(t[4]);
  model.signatures.push_back({.key = "run", .inputs = {{"first", t[0]}}, .outputs = {{"result", t[4]}}});
  return model;
}

std::string outline_of(const Graph& graph) {
  std::vector<std::string> parts;
  for (const Tensor* input : graph.inputs()) parts.push_back(input->name);
  for (const Node& node : graph.nodes()) parts.push_back(node.label());
  return join(parts, " ");
}

}  // namespace

TEST_CASE("a clone shares no node or tensor with its original") {
  Model model = three_steps();
  const Model copy = clone(model);
  model.main().detach(&model.main().nodes().back());
  model.main().inputs()[0]->name = "renamed";
  check_invariants(copy);
  CHECK(outline_of(copy.main()) == "x y ABS 'b' ADD 'c' NEG 'd'");
  CHECK(copy.signatures.at(0).outputs.at(0).tensor == copy.main().outputs().at(0));
}

TEST_CASE("a clone lists the readers of a tensor in the original's order") {
  Model model = three_steps();
  Tensor* x = model.main().inputs()[0];
  Graph::set_input(&model.main().nodes().back(), 0, x);
  Graph::set_input(&model.main().nodes().front(), 0, x);
  const Model copy = clone(model);
  const std::vector<Use>& uses = copy.main().inputs()[0]->uses();
  REQUIRE(uses.size() == 2);
  CHECK((uses[0].node->op == Op::NEG && uses[1].node->op == Op::ABS));
}

TEST_CASE("extract keeps the nodes between two cuts, and the inputs that they need") {
  Model model = three_steps();
  std::deque<Tensor>& tensors = model.main().tensors();
  const Model middle = extract(model, {&tensors[2]}, {&tensors[3]});
  check_invariants(middle);
  CHECK(outline_of(middle.main()) == "b y ADD 'c'");
  CHECK(middle.main().outputs().at(0)->name == "c");
  CHECK(outline_of(extract(model, {}, {&tensors[2]}).main()) == "x ABS 'b'");
}

TEST_CASE("retype converts at the edge, and the ports keep their names") {
  Model model = three_steps();
  Graph& graph = model.main();
  for (Tensor* port : {graph.inputs()[1], graph.outputs()[0]})
    retype(graph, port, {DType::FLOAT16, {2}}, graph.add_tensor(port->name + "32", {}), {.op = Op::CAST});
  check_invariants(model);
  CHECK(outline_of(graph) == "x y CAST 'y32' ABS 'b' ADD 'c' NEG 'd32' CAST 'd'");
  CHECK(model.signatures[0].outputs[0].tensor->dtype() == DType::FLOAT16);
  CHECK(graph.nodes().back().input()->dtype() == DType::FLOAT32);
}

TEST_CASE("the invariants catch a node out of order and a retired tensor in use") {
  Model model = three_steps();
  Node* first = &model.main().nodes().front();
  model.main().detach(first);
  model.main().attach(first, nullptr);
  CHECK(message_of([&] { check_invariants(model); }) == "ADD 'c' reads 'b' before it is computed");

  Model other = three_steps();
  Graph::set_retired(&other.main().tensors()[2], true);
  CHECK(message_of([&] { check_invariants(other); }) == "tensor 'b' is retired but still in use");
}

#include "format/model/node_order.hpp"

#include <algorithm>
#include <queue>
#include <utility>

namespace opfit::format {
namespace {

bool may_have_state(const Node& node) {
  using enum fb::BuiltinOperator;
  for (const Op op : {CALL_ONCE, CALL, IF, WHILE, RANDOM_UNIFORM, RANDOM_STANDARD_NORMAL, MULTINOMIAL})
    if (node.op == op) return true;
  const auto is_state = [](const Tensor* tensor) {
    return tensor != nullptr && (tensor->is_variable || tensor->dtype() == DType::RESOURCE);
  };
  return std::ranges::any_of(node.inputs(), is_state) || std::ranges::any_of(node.outputs(), &Tensor::is_variable);
}

// Reading a variable before it is written gives the previous run's value, so that is not a dependency.
const Node* awaited_producer(const Tensor* input) {
  return input == nullptr || input->is_variable ? nullptr : input->producer();
}

bool producers_come_first(const Graph& graph) {
  for (const Node& node : graph.nodes())
    for (const Tensor* input : node.inputs())
      if (const Node* producer = awaited_producer(input); producer && producer->origin.node >= node.origin.node)
        return false;
  return true;
}

struct Precedence {
  Node* node = nullptr;
  size_t waits_for = 0;
  std::vector<size_t> followers;
};

std::vector<Precedence> precedences_of(Graph& graph) {
  std::vector<Precedence> nodes(graph.nodes().size());
  const auto precede = [&](const Node* first, const Node& second) {
    if (first == nullptr) return;
    nodes[first->origin.node].followers.push_back(second.origin.node);
    ++nodes[second.origin.node].waits_for;
  };
  const Node* last_stateful = nullptr;
  for (Node& node : graph.nodes()) {
    nodes[node.origin.node].node = &node;
    for (const Tensor* input : node.inputs()) precede(awaited_producer(input), node);
    if (may_have_state(node)) precede(std::exchange(last_stateful, &node), node);
  }
  return nodes;
}

}  // namespace

void sort_nodes(Graph& graph) {
  if (producers_come_first(graph)) return;
  std::vector<Precedence> nodes = precedences_of(graph);
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < nodes.size(); ++index)
    if (nodes[index].waits_for == 0) ready.push(index);
  while (!ready.empty()) {
    const Precedence& next = nodes[ready.top()];
    ready.pop();
    graph.detach(next.node);
    graph.attach(next.node, nullptr);
    for (const size_t follower : next.followers)
      if (--nodes[follower].waits_for == 0) ready.push(follower);
  }
  for (const Precedence& left : nodes)
    if (left.waits_for > 0) fail(left.node->label(), " can never run: it waits on a cycle of operators");
}

}  // namespace opfit::format

#include "runtime/variable_shapes.hpp"

#include <algorithm>

#include "ops/control/variables.hpp"

namespace opfit::runtime {
namespace {

// A node with operands missing is refused elsewhere.
bool accesses_a_variable(const Node& node) {
  return (node.op == Op::READ_VARIABLE || node.op == Op::ASSIGN_VARIABLE) &&
         node.inputs().size() == (node.op == Op::READ_VARIABLE ? 1 : 2) &&
         std::ranges::count(node.inputs(), nullptr) == 0;
}

}  // namespace

VariableShapes::VariableShapes(const Model& model, const Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), accesses_a_variable)) return;
  for (const Graph& other : model.subgraphs) {
    for (const Node& node : other.nodes()) {
      if (node.op != Op::ASSIGN_VARIABLE || !accesses_a_variable(node)) continue;
      const std::string key = ops::accessed_variable(node);
      if (key.empty()) {  // It could be any of them.
        shapes_.clear();
        return;
      }
      if (&other == &graph) continue;
      const Tensor& value = *node.input(In::value);
      std::optional<Shape>& shape = shapes_.try_emplace(key, value.shape()).first->second;
      if (!value.is_constant() || shape != value.shape()) shape.reset();
    }
  }
}

const Shape* VariableShapes::of(const Node& node) const {
  const auto found = accesses_a_variable(node) ? shapes_.find(ops::accessed_variable(node)) : shapes_.end();
  if (found == shapes_.end()) return nullptr;
  const std::optional<Shape>& shape = found->second;
  return shape ? &*shape : nullptr;
}

}  // namespace opfit::runtime

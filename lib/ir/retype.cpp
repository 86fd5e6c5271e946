#include "ir/retype.hpp"

#include <algorithm>
#include <utility>

namespace opfit {

Node* retype(Graph& graph, Tensor* port, Type type, Tensor* inner, Operation conversion, Tensors parameters) {
  inner->type = std::exchange(port->type, std::move(type));
  inner->data = std::exchange(port->data, {});
  inner->dim_names = port->dim_names;
  while (!port->uses().empty()) Graph::set_input(port->uses().back().node, port->uses().back().operand, inner);

  Node* before = graph.nodes().empty() ? nullptr : &graph.nodes().front();
  if (Node* producer = port->producer()) {
    Graph::set_output(producer, std::ranges::find(producer->outputs(), port) - producer->outputs().begin(), inner);
    conversion.origin.node = producer->origin.node;
    before = graph.next(producer);
  } else if (!inner->uses().empty()) {
    conversion.origin.node = inner->uses().front().node->origin.node;
  }
  parameters.insert(parameters.begin(), port->is_input() ? port : inner);
  return graph.add_node(std::move(conversion), std::move(parameters), {port->is_input() ? inner : port}, before);
}

}  // namespace opfit

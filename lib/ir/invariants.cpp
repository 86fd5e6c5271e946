#include "ir/invariants.hpp"

#include <algorithm>

namespace opfit {
namespace {

void check_belongs(const Tensor* tensor, const Graph& graph) {
  if (tensor->id() >= graph.tensors().size() || &graph.tensors()[tensor->id()] != tensor)
    fail("tensor ", in_quotes(tensor->name), " belongs to another graph");
  if (tensor->is_retired()) fail("tensor ", in_quotes(tensor->name), " is retired but still in use");
}

void check_graph(const Graph& graph) {
  std::vector<bool> is_written(graph.tensors().size());
  std::vector<size_t> reads(graph.tensors().size());
  for (const Node& node : graph.nodes()) {
    for (const Tensor* input : node.inputs()) {
      if (input == nullptr) continue;
      check_belongs(input, graph);
      ++reads[input->id()];
      if (input->producer() != nullptr && !is_written[input->id()] && !input->is_variable)
        fail(node.label(), " reads ", in_quotes(input->name), " before it is computed");
    }
    for (const Tensor* output : node.outputs()) {
      check_belongs(output, graph);
      if (output->producer() != &node) fail("tensor ", in_quotes(output->name), " names the wrong producer");
      is_written[output->id()] = true;
    }
  }
  for (const Tensor& tensor : graph.tensors()) {
    const auto is_true = [&](const Use& use) {
      return !use.node->is_detached() && use.node->optional_input(use.operand) == &tensor;
    };
    if (tensor.uses().size() != reads[tensor.id()] || !std::ranges::all_of(tensor.uses(), is_true))
      fail("tensor ", in_quotes(tensor.name), " lists the wrong uses");
    if ((tensor.producer() != nullptr) != is_written[tensor.id()])
      fail("tensor ", in_quotes(tensor.name), " names a producer that is not in the graph");
  }
  for (const Tensors* ports : {&graph.inputs(), &graph.outputs()})
    for (const Tensor* port : *ports) check_belongs(port, graph);
}

}  // namespace

void check_invariants(const Model& model) {
  std::ranges::for_each(model.subgraphs, check_graph);
  for (const Signature& signature : model.signatures)
    for (const auto* ports : {&signature.inputs, &signature.outputs})
      for (const SignaturePort& port : *ports) check_belongs(port.tensor, model.subgraphs.at(signature.subgraph));
}

}  // namespace opfit

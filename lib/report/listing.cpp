// Lists every tensor or operator of a model.
#include "report/inspection.hpp"
#include "report/inventory.hpp"

namespace opfit {
namespace {

std::string tensor_kind(const Tensor& tensor) {
  return tensor.is_input()              ? "input"
         : tensor.producer() != nullptr ? tensor.producer()->op_name()
         : tensor.is_variable           ? "variable"
                                        : "constant";
}

std::vector<int64_t> ids_of(const Tensors& tensors) {
  std::vector<int64_t> ids;
  for (const Tensor* tensor : tensors) ids.push_back(tensor != nullptr ? static_cast<int64_t>(tensor->id()) : -1);
  return ids;
}

std::string listed_tensor(const Tensor& tensor) {
  const Quantization& quant = tensor.quant();
  return cat("  tensor ", tensor.id(), " ", in_quotes(tensor.name), ": ", tensor.dtype(), open_shape(&tensor), ", ",
             tensor_kind(tensor), tensor.is_exposed() ? ", output" : "",
             quant.is_per_channel() ? cat(", ", quant.scales.size(), " scales")
             : quant.empty()        ? ""
                                    : cat(", ", quant),
             "\n");
}

}  // namespace

std::string listing_text(const Model& model, const Listing& listing) {
  std::string text;
  for (size_t i = 0; i < model.subgraphs.size(); ++i) {
    const Graph& graph = model.subgraphs[i];
    text += cat("subgraph ", i, " ", in_quotes(graph.name.value_or("")), "\n");
    for (const Tensor& tensor : graph.tensors())
      if (listing.tensors) text += listed_tensor(tensor);
    for (const Node& node : graph.nodes())
      if (listing.operators)
        text += cat("  operator ", node.origin.node, " ", node.label(), ": version ", node.version, ", tensors [",
                    join(ids_of(node.inputs())), "] -> [", join(ids_of(node.outputs())), "]",
                    options_text(node).empty() ? "" : "; ", options_text(node), "\n");
  }
  return text;
}

std::string inspection_json(const Model& model, const Listing& listing) {
  Json json = inventory_of(model);
  for (size_t i = 0; i < model.subgraphs.size(); ++i) {
    for (const Tensor& tensor : model.subgraphs[i].tensors())
      if (listing.tensors)
        json["tensors"].push_back({{"subgraph", i},
                                   {"index", tensor.id()},
                                   {"name", tensor.name},
                                   {"type", cat(tensor.dtype())},
                                   {"shape", std::vector<Dim>(open_shape(&tensor))},
                                   {"source", tensor_kind(tensor)},
                                   {"scales", tensor.quant().scales},
                                   {"zero_points", tensor.quant().zero_points}});
    for (const Node& node : model.subgraphs[i].nodes())
      if (listing.operators)
        json["operators"].push_back({{"subgraph", i},
                                     {"index", node.origin.node},
                                     {"operator", node.op_name()},
                                     {"version", node.version},
                                     {"inputs", ids_of(node.inputs())},
                                     {"outputs", ids_of(node.outputs())},
                                     {"options", options_json(node)}});
  }
  return json_text(json);
}

}  // namespace opfit

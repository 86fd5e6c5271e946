#include "runtime/support.hpp"

#include <map>
#include <set>

#include "ops/operators.hpp"

namespace opfit::runtime {
namespace {

std::string missing_for_storage(const Tensor& tensor, bool expands_sparse) {
  if (bit_width(tensor.dtype()) == 0 && tensor.dtype() != DType::RESOURCE) return cat(tensor.dtype(), " tensors");
  if (tensor.is_variable && tensor.producer() != nullptr) return "results in variable tensors";
  if (tensor.dtype() == DType::RESOURCE && tensor.is_constant()) return "constant resources";
  if (!tensor.annotations || !tensor.annotations->encodes_data()) return "";
  const Annotations& annotations = *tensor.annotations;
  if (annotations.external_buffer != 0) return "weights in other files";
  if (annotations.compression != 0) return "compressed weights";
  if (annotations.quantization_details.index() != 0) return "block or custom quantisation";
  return expands_sparse ? "" : "sparse operands without DENSIFY";
}

}  // namespace

std::string missing_for(const Node& node) {
  std::string missing = ops::missing_support(node);
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *side)
      if (tensor != nullptr && missing.empty()) missing = missing_for_storage(*tensor, node.op == Op::DENSIFY);
  return missing;
}

void require_runnable(const Model& model, size_t subgraph) {
  std::map<std::string, size_t> missing;
  std::set<size_t> seen{subgraph};
  std::vector<size_t> pending{subgraph};
  while (!pending.empty()) {
    const Graph& graph = model.subgraphs[pending.back()];
    pending.pop_back();
    for (const Node& node : graph.nodes()) {
      ++missing[within([&] { return node.label(); }, [&] { return missing_for(node); })];
      for (const size_t called : ops::called_subgraphs(node))
        if (called < model.subgraphs.size() && seen.insert(called).second) pending.push_back(called);
    }
    for (const Tensor* output : graph.outputs())
      if (output->producer() == nullptr) ++missing[missing_for_storage(*output, false)];
  }
  missing.erase("");
  std::vector<std::string> parts;
  for (const auto& [what, count] : missing) parts.push_back(count == 1 ? what : cat(what, " (", count, " times)"));
  if (!parts.empty()) fail("the runtime lacks: ", join(parts, "; "));
}

}  // namespace opfit::runtime

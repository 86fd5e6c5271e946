#include "runtime/support.hpp"

#include <map>
#include <set>

#include "ops/operators.hpp"
#include "ops/weights.hpp"

namespace opfit::runtime {
namespace {

std::string missing_for_storage(const Tensor& tensor, bool expands_sparse) {
  const bool is_handle = tensor.dtype() == DType::RESOURCE || tensor.dtype() == DType::VARIANT;
  if (bit_width(tensor.dtype()) == 0 && !is_handle) return cat(tensor.dtype(), " tensors");
  if (tensor.is_variable && tensor.producer() != nullptr) return "results in variable tensors";
  if (is_handle && tensor.is_constant()) return cat("constant ", tensor.dtype(), "s");
  if (!tensor.annotations || !tensor.annotations->encodes_data()) return "";
  const Annotations& annotations = *tensor.annotations;
  if (annotations.external_buffer != 0) return "weights in other files";
  if (annotations.compression != 0) return "compressed weights";
  if (annotations.quantization_details.index() != 0) return "block or custom quantisation";
  return expands_sparse ? "" : "sparse operands without DENSIFY";
}

bool reads_as_blocks(const Node& node, const Tensor& tensor) {
  return (node.op == Op::FULLY_CONNECTED || node.op == Op::EMBEDDING_LOOKUP) && ops::blocks_of(tensor) != nullptr &&
         ops::is_packed(tensor.dtype()) && std::ranges::count(node.inputs(), &tensor) == 1 &&
         node.optional_input(node.op == Op::EMBEDDING_LOOKUP ? In::data : In::weights) == &tensor;
}

}  // namespace

std::string missing_for(const Node& node) {
  std::string missing = ops::missing_support(node);
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *side)
      if (tensor != nullptr && missing.empty() && !reads_as_blocks(node, *tensor))
        missing = missing_for_storage(*tensor, node.op == Op::DENSIFY);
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

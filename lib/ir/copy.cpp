#include "ir/copy.hpp"

#include <algorithm>
#include <unordered_map>

namespace opfit {
namespace {

class GraphCopier {
 public:
  GraphCopier(const Graph& source, Graph& copy) : copy_(copy), copies_(source.tensors().size()) {
    copy.name = source.name;
    copy.debug_metadata = source.debug_metadata;
    copy.channels_first = source.channels_first;
  }

  // Copies the tensor on first use.
  Tensor* operator()(const Tensor* tensor) {
    if (tensor == nullptr) return nullptr;
    if (copies_[tensor->id()] == nullptr) copy_tensor(*tensor);
    return copies_[tensor->id()];
  }

  void copy_node(const Node& node) {
    Operation operation = node;
    operation.intermediates = copy_all(node.intermediates);
    const Tensors inputs = copy_all(node.inputs());
    Tensors outputs = copy_all(node.outputs());
    for (Tensor*& output : outputs)  // one that is now fed from outside
      if (output->is_input() && !node.output(&output - outputs.data())->is_input()) {
        Tensor* unused = copy_.add_tensor(output->name + "~unused", output->type);
        std::tie(unused->dim_names, unused->has_rank) = std::tie(output->dim_names, output->has_rank);
        output = unused;
      }
    copy_.add_node(std::move(operation), inputs, outputs);
  }

  // Block quantisation refers to other tensors, which can come later.
  void link_quantization() {
    for (size_t id = 0; id < copy_.tensors().size();) {  // the loop can add tensors
      Tensor& tensor = copy_.tensors()[id++];
      if (!tensor.annotations || !std::holds_alternative<BlockQuantization>(tensor.annotations->quantization_details))
        continue;
      const auto linked = std::make_shared<Annotations>(*tensor.annotations);
      auto& blocks = std::get<BlockQuantization>(linked->quantization_details);
      blocks.scales = (*this)(blocks.scales);
      blocks.zero_points = (*this)(blocks.zero_points);
      tensor.annotations = linked;
    }
  }

 private:
  void copy_tensor(const Tensor& tensor) {
    Tensor* made = copies_[tensor.id()] = copy_.add_tensor(tensor.name, tensor.type, tensor.data);
    made->dim_names = tensor.dim_names;
    made->has_rank = tensor.has_rank;
    made->is_variable = tensor.is_variable;
    made->is_state_port = tensor.is_state_port;
    made->pixel_scaling = tensor.pixel_scaling;
    made->annotations = tensor.annotations;
    Graph::set_retired(made, tensor.is_retired());
  }

  Tensors copy_all(Tensors tensors) {
    for (Tensor*& tensor : tensors) tensor = (*this)(tensor);
    return tensors;
  }

  Graph& copy_;
  Tensors copies_;  // by the original's id
};

// Rewrites visit a tensor's readers in the order of its uses, which earlier edits have shuffled.
void copy_order_of_uses(const Graph& source, Graph& copy) {
  std::unordered_map<const Node*, Node*> copies;
  auto made = copy.nodes().begin();
  for (const Node& node : source.nodes()) copies[&node] = &*made++;
  for (const Tensor& tensor : source.tensors()) {
    for (const Use& use : tensor.uses()) Graph::set_input(copies.at(use.node), use.operand, nullptr);
    for (const Use& use : tensor.uses())
      Graph::set_input(copies.at(use.node), use.operand, &copy.tensors()[tensor.id()]);
  }
}

void clone_graph(const Graph& source, Graph& copy) {
  GraphCopier copy_of(source, copy);
  for (const Tensor& tensor : source.tensors())
    if (Tensor* made = copy_of(&tensor); tensor.is_exposed()) Graph::expose(made);
  for (const Tensor* input : source.inputs()) copy.add_input(copy_of(input));
  for (const Node& node : source.nodes()) copy_of.copy_node(node);
  for (const Tensor* output : source.outputs()) copy.add_output(copy_of(output));
  copy_of.link_quantization();
  copy_order_of_uses(source, copy);
}

void extract_graph(const Graph& source, Graph& copy, const Tensors& inputs, const Tensors& outputs,
                   const std::set<const Node*>& effects) {
  std::vector<bool> is_needed(source.tensors().size()), is_fed(source.tensors().size());
  for (const Tensor* output : outputs) is_needed[output->id()] = true;
  for (const Tensor* input : inputs) is_fed[input->id()] = true;
  const auto must_be_computed = [&](const Tensor* tensor) { return is_needed[tensor->id()] && !is_fed[tensor->id()]; };
  std::vector<const Node*> kept;
  for (auto node = source.nodes().rbegin(); node != source.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->outputs(), must_be_computed) && !effects.contains(&*node)) continue;
    kept.push_back(&*node);
    for (const Tensor* input : node->inputs())
      if (input != nullptr) is_needed[input->id()] = true;
  }

  GraphCopier copy_of(source, copy);
  for (const Tensor* input : inputs) {
    copy.add_input(copy_of(input));
    copy_of(input)->data = {};
  }
  for (const Tensor* input : source.inputs())
    if (must_be_computed(input)) copy.add_input(copy_of(input));
  std::for_each(kept.rbegin(), kept.rend(), [&](const Node* node) { copy_of.copy_node(*node); });
  for (const Tensor* output : outputs) copy.add_output(copy_of(output));
  copy_of.link_quantization();
}

Model without_graphs(const Model& model) {
  return {.source_format = model.source_format,
          .description = model.description,
          .metadata = model.metadata,
          .unnamed_metadata = model.unnamed_metadata,
          .external_groups = model.external_groups,
          .external_buffers = model.external_buffers,
          .appended_zip = model.appended_zip,
          .oversized_buffers = model.oversized_buffers,
          .bytecode = model.bytecode,
          .unknown_bytes = model.unknown_bytes,
          .outlines_as_read = model.outlines_as_read,
          .control_dependencies_as_read = model.control_dependencies_as_read};
}

Model clone_with(const Model& model, std::vector<Signature> signatures, size_t first_subgraph) {
  Model copy = without_graphs(model);
  for (size_t i = 0; i < model.subgraphs.size(); ++i)
    clone_graph(model.subgraphs[i == 0 ? first_subgraph : i], copy.subgraphs.emplace_back());
  copy.signatures = std::move(signatures);
  for (Signature& signature : copy.signatures)
    for (auto* ports : {&signature.inputs, &signature.outputs})
      for (SignaturePort& port : *ports) port.tensor = &copy.subgraphs[signature.subgraph].tensors()[port.tensor->id()];
  return copy;
}

}  // namespace

Model clone(const Model& model) { return clone_with(model, model.signatures, 0); }

Model clone_with_one_signature(const Model& model, const Signature& signature) {
  Signature moved = signature;
  moved.subgraph = 0;
  return clone_with(model, {moved}, signature.subgraph);
}

Model extract(const Model& model, const Tensors& inputs, const Tensors& outputs, const std::set<const Node*>& effects) {
  Model part = without_graphs(model);
  extract_graph(model.main(), part.subgraphs.emplace_back(), inputs, outputs, effects);
  for (size_t i = 1; i < model.subgraphs.size(); ++i) clone_graph(model.subgraphs[i], part.subgraphs.emplace_back());
  return part;
}

}  // namespace opfit

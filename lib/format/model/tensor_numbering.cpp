#include "format/model/tensor_numbering.hpp"

namespace opfit::format {

TensorNumbering::TensorNumbering(const Graph& graph, FileFormat format) : indices_(graph.tensors().size(), -1) {
  for (const Tensor& tensor : graph.tensors()) {
    if (tensor.is_retired()) continue;
    indices_[tensor.id()] = static_cast<int32_t>(written_.size());
    written_.push_back(&tensor);
  }
  if (format == FileFormat::circle) make_names_unique();
}

// Samsung's compiler refuses empty and repeated names. Inputs and outputs keep their names, since users rely on them.
void TensorNumbering::make_names_unique() {
  const auto is_interface = [](const Tensor* tensor) { return tensor->is_input() || tensor->is_exposed(); };
  std::unordered_map<std::string_view, const Tensor*> owners(written_.size());
  for (const Tensor* tensor : written_) {
    const Tensor*& owner = owners[tensor->name];
    if (owner == nullptr || is_interface(tensor)) owner = tensor;
  }
  for (const Tensor* tensor : written_) {
    if (!tensor->name.empty() && (is_interface(tensor) || owners[tensor->name] == tensor)) continue;
    std::string& name = new_names_[tensor];
    name = cat(tensor->name.empty() ? "tensor" : tensor->name, "_", index_of(tensor));
    while (owners.contains(name)) name += '_';
    owners[name] = tensor;
  }
}

int32_t TensorNumbering::index_of(const Tensor* tensor) const {
  if (tensor == nullptr) return -1;
  const int32_t index = tensor->id() < indices_.size() ? indices_[tensor->id()] : -1;
  if (index < 0 || written_[index] != tensor)
    fail("tensor ", in_quotes(tensor->name), " is in use, but is not part of the subgraph");
  return index;
}

std::vector<int32_t> TensorNumbering::indices_of(const Tensors& tensors) const {
  std::vector<int32_t> indices;
  indices.reserve(tensors.size());
  for (const Tensor* tensor : tensors) indices.push_back(index_of(tensor));
  return indices;
}

const std::string& TensorNumbering::name_of(const Tensor& tensor) const {
  const auto renamed = new_names_.find(&tensor);
  return renamed == new_names_.end() ? tensor.name : renamed->second;
}

}  // namespace opfit::format

#include "ir/graph.hpp"

#include <algorithm>

namespace opfit {

void fb::append_text(std::string& text, BuiltinOperator op) { text += EnumNameBuiltinOperator(op); }

bool Tensor::is_static() const {
  return std::ranges::all_of(dim_names, [](const DimName& dim) { return dim == nullptr; });
}

Shape Tensor::signature() const {
  Shape sizes = shape();
  sizes.resize(dim_names.size(), 1);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (dim_names[axis] != nullptr) sizes[axis] = dynamic_dim;
  return sizes;
}

void Tensor::set_signature(const Shape& sizes) {
  dim_names.clear();
  for (const Dim size : sizes) dim_names.push_back(size < 0 ? new_dim_name() : nullptr);
}

bool Tensor::is_constant() const {
  if (producer_ != nullptr || is_input_ || is_variable) return false;
  return !data.empty() || std::ranges::count(shape(), 0) > 0 || (annotations && annotations->encodes_data());
}

bool Tensor::is_plain_constant() const {
  return is_constant() && bit_width(dtype()) >= 8 && !(annotations && annotations->encodes_data());
}

Tensor* Node::input(size_t index) const {
  require(optional_input(index) != nullptr, "input ", index, " is missing");
  return inputs_[index];
}

Tensor* Node::output(size_t index) const {
  require(index < outputs_.size(), "output ", index, " is missing");
  return outputs_[index];
}

std::string Node::op_name() const { return op == Op::CUSTOM ? printable(custom->name) : cat(op); }

std::string Node::label() const {
  if (outputs_.empty() || outputs_[0]->name.empty()) return cat(op_name(), " #", origin.node);
  return cat(op_name(), " ", in_quotes(outputs_[0]->name));
}

Tensor* Graph::add_tensor(std::string tensor_name, Type type, Bytes data) {
  Tensor& tensor = tensors_.emplace_back();
  tensor.name = std::move(tensor_name);
  tensor.type = std::move(type);
  tensor.data = std::move(data);
  tensor.id_ = tensors_.size() - 1;
  return &tensor;
}

void Graph::clear() {
  nodes_.clear();
  detached_.clear();
  tensors_.clear();
  inputs_.clear();
  outputs_.clear();
}

void Graph::add_input(Tensor* tensor) {
  tensor->is_input_ = true;
  inputs_.push_back(tensor);
}

void Graph::add_output(Tensor* tensor) {
  expose(tensor);
  outputs_.push_back(tensor);
}

void Graph::remove_input(Tensor* tensor) {
  tensor->is_input_ = false;
  std::erase(inputs_, tensor);
}

void Graph::remove_output(Tensor* tensor) {
  tensor->is_exposed_ = false;
  std::erase(outputs_, tensor);
}

Node* Graph::add_node(Operation operation, Tensors inputs, Tensors outputs, Node* before) {
  Node& node = detached_.emplace_back(std::move(operation));
  node.position_ = std::prev(detached_.end());
  node.use_positions_.resize(inputs.size());
  node.inputs_ = std::move(inputs);
  node.outputs_ = std::move(outputs);
  attach(&node, before);
  return &node;
}

void Graph::set_input(Node* node, size_t index, Tensor* tensor) {
  unlink(node, index);
  node->inputs_[index] = tensor;
  node->is_checked = false;
  link(node, index);
}

void Graph::set_output(Node* node, size_t index, Tensor* tensor) {
  node->outputs_[index]->producer_ = nullptr;
  node->is_checked = node->is_checked && node->outputs_[index]->type == tensor->type;
  node->outputs_[index] = tensor;
  tensor->producer_ = node;
}

Node* Graph::detach(Node* node) {
  Node* successor = next(node);
  for (size_t i = 0; i < node->inputs_.size(); ++i) unlink(node, i);
  for (Tensor* output : node->outputs_) output->producer_ = nullptr;
  detached_.splice(detached_.end(), nodes_, node->position_);
  node->is_detached_ = true;
  return successor;
}

void Graph::attach(Node* node, Node* before) {
  for (Tensor* output : node->outputs_) {
    if (output->producer_ != nullptr) fail("tensor ", in_quotes(output->name), " is written twice");
    output->producer_ = node;
  }
  for (size_t i = 0; i < node->inputs_.size(); ++i) link(node, i);
  nodes_.splice(before != nullptr ? before->position_ : nodes_.end(), detached_, node->position_);
  node->is_detached_ = false;
}

Node* Graph::next(const Node* node) {
  const auto successor = std::next(node->position_);
  return successor == nodes_.end() ? nullptr : &*successor;
}

void Graph::link(Node* node, size_t index) {
  Tensor* tensor = node->inputs_[index];
  if (tensor == nullptr) return;
  node->use_positions_[index] = tensor->uses_.size();
  tensor->uses_.push_back({node, index});
}

void Graph::unlink(Node* node, size_t index) {
  Tensor* tensor = node->inputs_[index];
  if (tensor == nullptr) return;
  const size_t position = node->use_positions_[index];
  const Use last = tensor->uses_.back();
  tensor->uses_[position] = last;
  last.node->use_positions_[last.operand] = position;
  tensor->uses_.pop_back();
}

}  // namespace opfit

#include "rewrite/editor.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::rewrite {
namespace {

// Sets a made-up name apart from the original one that it starts with, so names do not grow as rewrites chain.
constexpr char name_marker = '~';

std::string_view short_stem(std::string_view name) {
  size_t length = std::min({name.size(), name.find(name_marker), size_t{64}});
  while (length > 0 && length < name.size() && (name[length] & 0xc0) == 0x80) --length;  // inside a UTF-8 character
  return name.substr(0, length);
}

}  // namespace

Editor::Editor(Graph& graph) : graph_(graph) {
  for (const Tensor& tensor : graph.tensors())
    if (tensor.name.find(name_marker) != std::string::npos) names_of_earlier_rewrites_.insert(tensor.name);
}

Tensor* Editor::add_tensor(std::string_view stem, std::string_view role, Type type, Bytes data) {
  std::string name(short_stem(stem));
  name += name_marker;
  for (const char letter : role) name += static_cast<char>(std::tolower(letter));
  name += cat("_", graph_.tensors().size());
  while (names_of_earlier_rewrites_.contains(name)) name += '_';
  Tensor* tensor = graph_.add_tensor(std::move(name), std::move(type), std::move(data));
  tensor->has_rank = true;
  journal_.emplace_back([tensor] {
    Graph::set_retired(tensor, true);
    tensor->data = {};
  });
  return tensor;
}

Node* Editor::add_node(Operation operation, Tensors inputs, Tensors outputs, Node* before) {
  Node* node = graph_.add_node(std::move(operation), std::move(inputs), std::move(outputs), before);
  journal_.emplace_back([this, node] { graph_.detach(node); });
  return node;
}

void Editor::remove(Node* node) {
  journal_.emplace_back([this, node, successor = graph_.detach(node)] { graph_.attach(node, successor); });
}

void Editor::set_input(Node* node, size_t index, Tensor* tensor) {
  journal_.emplace_back([node, index, before = node->inputs()[index]] { Graph::set_input(node, index, before); });
  Graph::set_input(node, index, tensor);
}

void Editor::set_output(Node* node, size_t index, Tensor* tensor) {
  journal_.emplace_back([node, index, before = node->output(index)] { Graph::set_output(node, index, before); });
  Graph::set_output(node, index, tensor);
}

void Editor::move_uses(Tensor* from, Tensor* to) {
  while (from != to && !from->uses().empty()) set_input(from->uses().back().node, from->uses().back().operand, to);
}

void Editor::sweep(Tensors candidates) {
  while (!candidates.empty()) {
    Tensor* tensor = candidates.back();
    candidates.pop_back();
    if (tensor == nullptr || tensor->is_used() || tensor->is_input() || tensor->is_retired()) continue;
    if (Node* producer = tensor->producer()) {
      if (ops::may_have_effects(*producer) || std::ranges::any_of(producer->outputs(), &Tensor::is_used)) continue;
      remove(producer);
      candidates.insert(candidates.end(), producer->inputs().begin(), producer->inputs().end());
      candidates.insert(candidates.end(), producer->outputs().begin(), producer->outputs().end());
    } else {
      Graph::set_retired(tensor, true);
      journal_.emplace_back([tensor] { Graph::set_retired(tensor, false); });
    }
  }
}

void Editor::roll_back(Mark mark) {
  for (; journal_.size() > mark; journal_.pop_back()) journal_.back()();
}

}  // namespace opfit::rewrite

#include "rewrite/editor.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit {
namespace {

// Sets a made-up name apart from the original one that it starts with, so names do not grow as rewrites chain.
constexpr char name_marker = '~';

// Room for expanding every float16, quantised or sparse weight, and for the index tables of large images.
constexpr size_t base_growth = size_t{512} << 20;
constexpr size_t growth_factor = 16;

}  // namespace

std::string_view short_stem(std::string_view name) {
  size_t length = std::min({name.size(), name.find(name_marker), size_t{64}});
  while (length > 0 && length < name.size() && (name[length] & 0xc0) == 0x80) --length;  // inside a UTF-8 character
  return name.substr(0, length);
}

Editor::Editor(Graph& graph) : graph_(graph), original_tensors_(graph.tensors().size()), growth_left_(base_growth) {
  std::unordered_set<const std::byte*> buffers;
  for (const Tensor& tensor : graph.tensors()) {
    if (tensor.is_variable && tensor.producer() != nullptr)
      fail(tensor.producer()->label(), ": its result is a variable tensor, so the graph cannot be rewritten safely");
    if (tensor.name.find(name_marker) != std::string::npos) names_of_earlier_rewrites_.insert(tensor.name);
    if (tensor.data.size() > 1024 && buffers.insert(tensor.data.data()).second)
      growth_left_ += growth_factor * tensor.data.size();
  }
}

void Editor::charge(size_t bytes) {
  require(bytes <= growth_left_, "new constants would pass the limit of ", base_growth >> 20, " MiB plus ",
          growth_factor, " times the model's own");
  growth_left_ -= bytes;
  journal_.push_back({[this, bytes] { growth_left_ += bytes; }});
}

void Editor::allow_for(size_t bytes) { growth_left_ += growth_factor * bytes; }

void Editor::sweep_unattached() {
  std::unordered_set<const Tensor*> referred;
  for (const Node& node : graph_.nodes()) referred.insert(node.intermediates.begin(), node.intermediates.end());
  for (const Tensor& tensor : graph_.tensors())
    if (const auto* blocks = tensor.annotations && !tensor.is_retired()
                                 ? std::get_if<BlockQuantization>(&tensor.annotations->quantization_details)
                                 : nullptr)
      referred.insert({blocks->scales, blocks->zero_points});
  Tensors loose;
  for (Tensor& tensor : graph_.tensors())
    if (tensor.producer() == nullptr && !tensor.is_used() && !referred.contains(&tensor)) loose.push_back(&tensor);
  sweep(std::move(loose));
}

Tensor* Editor::add_tensor(std::string_view stem, std::string_view role, Type type, Bytes data) {
  charge(data.size());
  std::string name(short_stem(stem));
  name += name_marker;
  for (const char letter : role) name += static_cast<char>(std::tolower(letter));
  name += cat("_", graph_.tensors().size());
  while (names_of_earlier_rewrites_.contains(name)) name += '_';
  Tensor* tensor = graph_.add_tensor(std::move(name), std::move(type), std::move(data));
  tensor->has_rank = true;
  journal_.push_back({[tensor] {
    Graph::set_retired(tensor, true);
    tensor->data = {};
  }});
  return tensor;
}

Node* Editor::add_node(Operation operation, Tensors inputs, Tensors outputs, Node* before) {
  Node* node = graph_.add_node(std::move(operation), std::move(inputs), std::move(outputs), before);
  journal_.push_back({.undo = [this, node] { graph_.detach(node); }, .added = node});
  return node;
}

void Editor::remove(Node* node) {
  journal_.push_back(
      {.undo = [this, node, successor = graph_.detach(node)] { graph_.attach(node, successor); }, .removed = node});
}

void Editor::set_input(Node* node, size_t index, Tensor* tensor) {
  journal_.push_back({[node, index, before = node->inputs()[index]] { Graph::set_input(node, index, before); }});
  Graph::set_input(node, index, tensor);
}

void Editor::set_output(Node* node, size_t index, Tensor* tensor) {
  journal_.push_back({[node, index, before = node->output(index)] { Graph::set_output(node, index, before); }});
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
      journal_.push_back({[tensor] { Graph::set_retired(tensor, false); }});
    }
  }
}

void Editor::roll_back(Mark mark) {
  for (; journal_.size() > mark; journal_.pop_back()) journal_.back().undo();
}

double Editor::change_since(Mark mark, const std::function<double(const Node&)>& weigh) const {
  std::unordered_set<const Node*> added;
  double change = 0;
  for (const Edit& edit : std::span(journal_).subspan(mark)) {
    if (edit.added != nullptr && added.insert(edit.added).second && !edit.added->is_detached())
      change += weigh(*edit.added);
    if (edit.removed != nullptr && !added.contains(edit.removed)) change -= weigh(*edit.removed);
  }
  return change;
}

}  // namespace opfit

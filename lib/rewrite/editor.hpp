#pragma once

#include <functional>
#include <unordered_set>

#include "ir/model.hpp"
#include "rewrite/float_format.hpp"

namespace opfit {

// The start of a name, as the names that are made from it have it.
std::string_view short_stem(std::string_view name);

// Edits a graph and keeps a journal, so that a rewrite, or a whole chain of them, can be tried and taken back.
class Editor {
 public:
  using Mark = size_t;

  explicit Editor(Graph& graph);
  Graph& graph() { return graph_; }

  const Model* model = nullptr;  // that the graph is part of, if any
  FloatFormat float_format;

  // Its name is new, and made from `stem` and `role`.
  Tensor* add_tensor(std::string_view stem, std::string_view role, Type type, Bytes data = {});
  Node* add_node(Operation operation, Tensors inputs, Tensors outputs, Node* before);
  void remove(Node* node);
  void set_input(Node* node, size_t index, Tensor* tensor);
  void set_output(Node* node, size_t index, Tensor* tensor);
  void move_uses(Tensor* from, Tensor* to);

  // Drops each of these tensors that nothing needs, with its producer, and so on upstream.
  void sweep(Tensors candidates);

  // Drops the tensors that nothing refers to at all.
  void sweep_unattached();

  bool has_made(const Tensor& tensor) const { return tensor.id() >= original_tensors_; }
  // Counts new constants against the limit on a graph's growth. Going over it is an Error.
  void charge(size_t bytes);
  // Raises that limit for a constant that the graph did not have at first.
  void allow_for(size_t bytes);

  Mark mark() const { return journal_.size(); }
  void roll_back(Mark mark);
  // The sum of `weigh` over the nodes that were added since the mark, less that over those that were removed.
  double change_since(Mark mark, const std::function<double(const Node&)>& weigh) const;
  // Makes all edits final. Earlier marks are then void.
  void commit() { journal_.clear(); }

 private:
  Graph& graph_;
  size_t original_tensors_;
  size_t growth_left_;
  struct Edit {
    std::function<void()> undo;
    const Node* added = nullptr;
    const Node* removed = nullptr;
  };
  std::vector<Edit> journal_;
  std::unordered_set<std::string> names_of_earlier_rewrites_;
};

}  // namespace opfit

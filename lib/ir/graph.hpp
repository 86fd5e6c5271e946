#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/annotations.hpp"
#include "ir/array.hpp"
#include "ir/normalization.hpp"
#include "ir/options.hpp"
#include "operands_generated.h"

namespace opfit {

using Op = fb::BuiltinOperator;

namespace fb {
void append_text(std::string& text, BuiltinOperator op);  // "CONV_2D"
}

void append_text(std::string& text, In name);

class Node;

struct Use {
  Node* node;
  size_t operand;

  bool is(In name) const;
};

// Stands for a size that is known only at run time, where the shape holds a default. Axes that share one are equally
// long in every run. It is the address that counts; the text is the file's word for it, if it has one.
using DimName = std::shared_ptr<const std::string>;
using DimNames = std::vector<DimName>;
inline DimName new_dim_name(std::string text = {}) { return std::make_shared<const std::string>(std::move(text)); }

class Tensor {
 public:
  std::string name;
  Type type;
  // By axis: null for a fixed size. It may be empty if all are fixed.
  DimNames dim_names;
  bool has_rank = false;
  bool is_variable = false;
  // The application feeds it back, so an input and its output must keep one type and layout.
  bool is_state_port = false;
  // A constant's contents. Tensors whose bytes lie at the same address share a buffer in the file.
  Bytes data;
  std::shared_ptr<const Annotations> annotations;      // null for most
  std::shared_ptr<const Normalization> pixel_scaling;  // for an image input, if the model's metadata gives it

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  const Quantization& quant() const { return type.quant; }
  int rank() const { return type.shape.rank(); }
  bool is_dynamic(int axis) const { return std::ssize(dim_names) == rank() && dim_names.at(axis) != nullptr; }
  bool is_static() const;
  // As a file has it: the shape with dynamic_dim where the size may change, or nothing. Setting it makes new names.
  Shape signature() const;
  void set_signature(const Shape& sizes);

  // Neither computed nor fed, so a tensor with no elements can be a constant without having data.
  bool is_constant() const;
  // A constant whose bytes are simply its elements.
  bool is_plain_constant() const;
  Array value() const { return {type, data}; }

  Node* producer() const { return producer_; }
  const std::vector<Use>& uses() const { return uses_; }
  bool is_input() const { return is_input_; }
  // Seen from outside the graph, as an output or through a signature, so it must keep its name, type and value.
  bool is_exposed() const { return is_exposed_; }
  // Null if it is exposed, or read more than once.
  Node* only_reader() const { return !is_exposed_ && uses_.size() == 1 ? uses_[0].node : nullptr; }
  bool is_used() const { return is_exposed_ || !uses_.empty(); }
  // The position in Graph::tensors(), for tables indexed by tensor.
  size_t id() const { return id_; }
  // A retired tensor was left over by a rewrite and is not written.
  bool is_retired() const { return is_retired_; }

 private:
  friend class Graph;
  Node* producer_ = nullptr;
  std::vector<Use> uses_;
  size_t id_ = 0;
  bool is_input_ = false;
  bool is_exposed_ = false;
  bool is_retired_ = false;
};

using Tensors = std::vector<Tensor*>;

// The CustomOperator::kind of every operator that has an equivalent builtin.
inline constexpr std::string_view equivalent_kind = "builtin twin";

struct CustomOperator {
  std::string name;  // as in the file
  Bytes options;     // as in the file
  int8_t options_format = 0;
  // Which of the operators that we know this is, whatever its spelling and encoding; empty if none. Node::options then
  // holds the decoded options, unless `fault` says what is wrong with them.
  std::string kind;
  std::string fault;
  // For a TensorFlow operator that differs from a builtin only in the ranks and types that it takes. Node::options are
  // then the builtin's, which reads the first `equivalent_inputs` inputs.
  std::optional<Op> equivalent;
  size_t equivalent_inputs = 0;
};

// Where a node came from.
struct Origin {
  size_t node = 0;           // the position of the original node in its subgraph, as it was read
  std::string_view rewrite;  // the pattern that made it; empty for an original node
};

// What a node does, apart from what it is wired to.
struct Operation {
  Op op = Op::ADD;
  Options options;
  int32_t version = 1;
  std::shared_ptr<const CustomOperator> custom;  // for CUSTOM, and for the rare builtin that has custom options
  Origin origin;
  Tensors intermediates;
  std::vector<bool> mutating_inputs;
  int32_t debug_metadata = -1;
  bool stays_unfolded = false;  // by the builder: a DEQUANTIZE of weights whose reader is yet to be quantised

  // Where the input of that name stands; schema/operands.txt has the names.
  std::optional<size_t> find_position(In name) const;
  // A name that the operator lacks is a std::logic_error, so that no pattern takes it for a bad model.
  size_t position(In name) const;
};

class Node : public Operation {
 public:
  explicit Node(Operation operation) : Operation(std::move(operation)) {}

  // An omitted optional input is null.
  const Tensors& inputs() const { return inputs_; }
  const Tensors& outputs() const { return outputs_; }
  // An operand that the node lacks is an Error.
  Tensor* input(size_t index = 0) const;
  Tensor* output(size_t index = 0) const;
  Tensor* optional_input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Tensor* input(In name) const { return input(position(name)); }
  Tensor* optional_input(In name) const { return optional_input(position(name)); }
  // For a new node, as in inputs_with({{In::bias, zeros}}).
  Tensors inputs_with(const std::vector<std::pair<In, Tensor*>>& changes) const;

  bool is_custom(std::string_view kind) const { return op == Op::CUSTOM && custom->kind == kind; }
  bool is_detached() const { return is_detached_; }

  // Caches that the node passed its definition's checks. Rewiring clears it, and so must a change of an input's shape.
  mutable bool is_checked = false;

  // "CONV_2D", or a custom operator's name, made printable.
  std::string op_name() const;
  // Nodes have no names of their own, so messages go by the first output: "CONV_2D 'stem'".
  std::string label() const;

 private:
  friend class Graph;
  Tensors inputs_;
  Tensors outputs_;
  std::vector<size_t> use_positions_;  // where each input's uses() lists this node, so unlinking takes constant time
  std::list<Node>::iterator position_;
  bool is_detached_ = false;
};

// Nodes in the order in which they run, and their tensors. The graph keeps producers and uses true through every edit,
// and the addresses of its nodes and tensors never change.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(Graph&&) = default;  // pointers to its nodes and tensors stay valid

  std::optional<std::string> name;
  int32_t debug_metadata = -1;
  bool is_callee = false;       // an operator called it, so it may go once none does
  bool channels_first = false;  // only old Circle files say so

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  std::deque<Tensor>& tensors() { return tensors_; }
  const std::deque<Tensor>& tensors() const { return tensors_; }
  const Tensors& inputs() const { return inputs_; }
  const Tensors& outputs() const { return outputs_; }

  Tensor* add_tensor(std::string tensor_name, Type type, Bytes data = {});
  void add_input(Tensor* tensor);
  void add_output(Tensor* tensor);
  void remove_input(Tensor* tensor);
  void remove_output(Tensor* tensor);
  static void expose(Tensor* tensor) { tensor->is_exposed_ = true; }
  static void set_retired(Tensor* tensor, bool retired) { tensor->is_retired_ = retired; }

  // Inserts before `before`, or at the end. An output that already has a producer is an Error.
  Node* add_node(Operation operation, Tensors inputs, Tensors outputs, Node* before = nullptr);
  static void set_input(Node* node, size_t index, Tensor* tensor);
  static void set_output(Node* node, size_t index, Tensor* tensor);

  // Takes a node out of the order and off its tensors, and returns its successor. attach() undoes that.
  Node* detach(Node* node);
  void attach(Node* node, Node* before);
  void move_to_end(Node* node) { nodes_.splice(nodes_.end(), nodes_, node->position_); }
  Node* next(const Node* node);

  void clear();

 private:
  static void link(Node* node, size_t index);
  static void unlink(Node* node, size_t index);

  std::list<Node> nodes_;
  std::list<Node> detached_;
  std::deque<Tensor> tensors_;
  Tensors inputs_;
  Tensors outputs_;
};

// A tensor without dimensions may be a scalar or, if an operator writes it, of unknown rank.
bool has_known_rank(const Tensor& tensor);
bool has_known_input_ranks(const Node& node);
// The rank is known, and no dimension is dynamic.
bool has_known_shape(const Tensor& tensor);
bool has_known_input_shapes(const Node& node);

// The shape with dynamic_dim where the size may change.
Shape open_shape(const Tensor* tensor);

// Whether RESHAPE can produce the shape: it deduces one dynamic size from the element count, unless that is 0.
bool is_deducible(const Shape& shape);

}  // namespace opfit

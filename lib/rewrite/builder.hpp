#pragma once

#include "rewrite/editor.hpp"
#include "rewrite/pattern.hpp"

namespace opfit {

// What inference cannot know of a new node's output. By default it has the data operand's type and quantisation.
struct Result {
  Result() = default;
  Result(DType type) : dtype(type) {}
  Result(DType type, Quantization quantization) : dtype(type), quant(std::move(quantization)) {}
  static Result like(const Tensor* tensor) { return {tensor->dtype(), tensor->quant()}; }

  // For an output whose shape depends on computed values; dynamic_dim where it is open.
  Result shaped(Shape open_shape) const;

  std::optional<DType> dtype;
  Quantization quant;
  std::optional<Shape> signature;
};

using Integers = std::vector<int64_t>;

// Makes nodes from the mathematics alone: it infers their shapes, dynamic ones too, folds those that have constant
// inputs, and assigns names, versions and origins.
class Builder {
 public:
  // New nodes go before `anchor`, which they will replace; without one, at the end of the graph.
  explicit Builder(Editor& editor, Node* anchor = nullptr, std::string_view pattern = {});

  const FloatFormat& float_format() const { return editor_.float_format; }

  Tensor* constant(const Array& value);
  Tensor* int32s(const Integers& values) { return int32s(values, {std::ssize(values)}); }
  Tensor* int32s(const Integers& values, Shape shape);
  Tensor* int32(int64_t value) { return int32s({value}, {}); }
  Tensor* floats(std::vector<float> values, Shape shape);
  Tensor* scalar(float value) { return floats({value}, {}); }

  Tensor* make(Op op, const Tensors& inputs, const Settings& settings = {}, const Result& result = {});
  Tensors make_all(Op op, const Tensors& inputs, const Settings& settings, const std::vector<Result>& results);
  // An operator with the options of another node, on new inputs, with outputs of the same types as its own.
  Tensors remake(const Node& node, const Tensors& inputs, const Settings& changes = {});
  // The same with only the named inputs changed, as in remake(node, {{In::bias, zeros}}).
  Tensors remake(const Node& node, std::initializer_list<std::pair<In, Tensor*>> inputs, const Settings& changes = {}) {
    return remake(node, node.inputs_with(inputs), changes);
  }
  Tensors make_all(Operation operation, const Tensors& inputs, const std::vector<Result>& results);

  // These give their input back where they would change nothing. `shape` may have one dynamic_dim.
  Tensor* reshape(Tensor* x, const Shape& shape);
  Tensor* cast(Tensor* x, DType dtype);
  Tensor* transpose(Tensor* x, const Integers& permutation);
  Tensor* slice(Tensor* x, int axis, Dim begin, Dim size);
  Tensor* concatenate(const Tensors& parts, int axis);

  // The same bytes under another shape and quantisation.
  Tensor* reshape(Tensor* x, const Shape& shape, const Result& result);

  Tensor* add(Tensor* a, Tensor* b) { return make(Op::ADD, {a, b}); }
  Tensor* mul(Tensor* a, Tensor* b) { return make(Op::MUL, {a, b}); }
  Tensor* gather(Tensor* x, Tensor* indices, int axis) { return make(Op::GATHER, {x, indices}, {{opt::axis, axis}}); }
  Tensor* arg_max(Tensor* x, int axis);  // as int32

  // Another subgraph of the same model. An Error if there is none.
  const Graph& callee(int64_t index) const;

  // Ends a pattern: one tensor for each of the anchor's outputs, or null for an unused one. The outputs keep their
  // names, and it is an Error unless the types agree.
  Outcome replace(const Tensors& results);
  Outcome replace(Tensor* result) { return replace(Tensors{result}); }

  // The nodes that were made and are still in the graph, in order.
  std::vector<Node*> made() const;

 private:
  void infer(Node& node, const std::vector<Result>& results);
  Tensor* new_tensor(std::string_view role, Type type, Bytes data = {});
  Node* new_node(Operation operation, const Tensors& inputs, const Tensors& outputs);
  bool is_new(const Tensor* tensor) const { return tensor->id() >= first_new_tensor_; }

  Editor& editor_;
  Node* anchor_;
  Origin origin_;
  size_t first_new_tensor_;
  std::vector<Node*> nodes_;
};

// The most elements that a pattern may put in one new constant.
inline constexpr Dim largest_new_constant = Dim{1} << 24;

}  // namespace opfit

#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace opfit::ops {

// A tensor at run time: its actual shape and its memory.
//
// While an operator infers and prepares, it may read the contents of constants and of its shape operands. All other
// addresses are settled later and may change between runs, so a step keeps a reference to the operand, not to its data.
struct Operand {
  Type type;
  std::byte* bytes = nullptr;  // aligned for the element type, once the operator is being prepared
  bool is_constant = false;
  bool is_used = true;             // nobody reads an unused output, so a step may skip it
  const Tensor* tensor = nullptr;  // null for scratch space

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  const Quantization& quant() const { return type.quant; }
  int rank() const { return type.shape.rank(); }
  size_t size() const { return type.shape.elements(); }

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(bytes);
  }

  // For parameters such as axes and sizes. Any other type, or several elements for integer(), is an Error.
  std::vector<int64_t> integers() const;
  int64_t integer() const;
};

// Zero padding around an image.
struct ImagePaddings {
  Dim top = 0;
  Dim bottom = 0;
  Dim left = 0;
  Dim right = 0;
};

// One use of an operator. It outlives the step that is prepared from it.
struct Call {
  const Node& node;
  std::vector<Operand*> inputs;  // null where an optional one is omitted
  std::vector<Operand*> outputs;
  ImagePaddings paddings;       // for convolutions: from a PAD that the runtime has fused into the first input
  bool may_break_ties = false;  // whether equal windows of a float convolution may round differently

  const Options& options() const { return node.options; }
  // An operand that is missing is an Error.
  const Operand& in(size_t index = 0) const;
  Operand& out(size_t index = 0) const;
  const Operand* optional_in(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  const Operand& in(In name) const { return in(node.position(name)); }
  const Operand* optional_in(In name) const { return optional_in(node.position(name)); }
};

// `role` is the operand's part in the operator, such as "the filter".
void require_rank(const Operand& operand, int rank, std::string_view role);
void require_dtype(const Operand& operand, DType dtype, std::string_view role);

}  // namespace opfit::ops

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ops/planner.hpp"
#include "ops/traits.hpp"

namespace opfit::ops {

using Shapes = std::vector<Shape>;

// A combination of element types that the runtime computes. Parts that are not given match anything.
struct TypeSignature {
  TypeSignature(DType data_type) : data(data_type) {}
  TypeSignature(DType data_type, std::optional<DType> weights_type, std::optional<DType> result_type = std::nullopt)
      : data(data_type), weights(weights_type), result(result_type) {}

  DType data;
  std::optional<DType> weights;
  std::optional<DType> result;
};
using TypeSignatures = std::vector<TypeSignature>;

void append_text(std::string& text, const TypeSignature& typing);  // "float32*int8", "int8->float32"

// Every type whose elements are 1, 2, 4 or 8 bytes, for operators that only move them.
TypeSignatures movable_types();

// `infer` for operators whose one output has the shape of their first input, or its shape and element type.
Shapes infer_same_shape(const Call& call);
Shapes infer_same_type(const Call& call);

struct Arity {
  Arity(size_t exactly) : least(exactly), most(exactly) {}
  Arity(size_t at_least, size_t at_most) : least(at_least), most(at_most) {}
  size_t least;
  size_t most;
};
inline constexpr size_t many = SIZE_MAX;

enum class OperatorKind : uint8_t {
  pure,        // the outputs follow from the inputs, so constants give constants
  view,        // the output is the first input's bytes under another shape; needs no `prepare`
  shape_only,  // reads the shapes of its inputs and not their contents
  stateful,    // has effects or runs subgraphs, so it is never folded, merged or dropped
};

// Everything opfit knows about one operator. Those without a definition pass through conversion untouched.
struct Definition {
  Op op = Op::CUSTOM;
  std::string_view custom_kind;
  Traits traits = 0;
  std::optional<size_t> axes_operand;         // the input that holds axis numbers
  std::optional<size_t> second_data_operand;  // such as the value that PADV2 pads with
  std::string_view options_table;             // the options type of a new node, if any
  Arity inputs = 1;
  // If false, only inputs past the minimum count may be omitted, and none of a variadic operator's.
  bool checks_omitted_inputs = false;
  Arity outputs = 1;
  OperatorKind kind = OperatorKind::pure;

  TypeSignatures types;
  size_t data_operand =
      0;  // whose type counts as TypeSignature::data; the first output's for an operator without inputs
  std::optional<size_t> weights_operand;

  // Inputs whose contents `infer` and `prepare` read. If they are computed, both are called again when they change.
  std::vector<size_t> shape_operands;

  // Validates the call and gives each output's shape. The outputs' element types and quantisation are already set.
  // Null if the shapes are known only once the step has run; see Planner::resize.
  Shapes (*infer)(const Call&) = nullptr;
  // Chooses the kernel. Called after `infer`, with types from `types`, and never if all outputs are empty.
  Step (*prepare)(const Call&, Planner&) = nullptr;

  // A new node's version is the highest of 1, its data type's entry here, and `feature_version`.
  std::vector<std::pair<DType, int>> type_versions;
  int (*feature_version)(const Node&) = nullptr;

  // For definitions that a shared function builds.
  Definition with(Traits more) && {
    traits |= more;
    return std::move(*this);
  }

  std::string name() const { return op == Op::CUSTOM ? std::string(custom_kind) : cat(op); }
};

}  // namespace opfit::ops

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ops/axes.hpp"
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
  shape_only,  // reads the shapes of its inputs and not their contents
  stateful,    // has effects or runs subgraphs, so it is never folded, merged or dropped
};

enum class Aliasing : uint8_t {
  none,
  in_place,  // the output may overwrite an input that has its shape and element size
  update,    // the output is the first input with a part overwritten, so it may be the same memory
  view,      // the output is the first input's bytes under another shape; needs no `prepare`
};

// What the quantiser does with a float operator.
enum class Role : uint8_t {
  none,      // it stays in float
  layer,     // it has constant weights, with a scale for each output channel, and perhaps In::bias
  rescales,  // each operand and the result has a scale of its own
  keeps,     // they all have the same
  reads,     // the result is indices or a shape, so only the input is quantised
};

// What LiteRT's kernels require of an int8 result. That of an int16 one is always 2^-15 and 0.
struct FixedScale {
  float scale = 0;
  int64_t zero_point = 0;
};
inline constexpr FixedScale from_0_to_1{0x1p-8F, INT8_MIN};
inline constexpr FixedScale from_minus_1_to_1{0x1p-7F, 0};

// What a kernel multiplies by to reach the result's scale. It refuses extreme ratios, so scales are kept within reach.
enum class Multiplier : uint8_t { any, ratio, product, square };

// How a positive gain on an input's channel reaches the result, for equalisation.
enum class Gain : uint8_t {
  blocked,
  repeated,      // from In::data, whose channels repeat along the result's, or the reverse
  by_axes,       // from In::data, if the map of axes keeps the last axis last
  shared,        // all inputs must have it
  one_factor,    // from either input, if the other has none
  side_by_side,  // the several inputs, or outputs, are parts of one tensor
};

struct QuantizationFacts {
  Role role = Role::none;  // `keeps` follows from the trait keeps_quantization
  Multiplier multiplier = Multiplier::any;
  Gain gain = Gain::blocked;
  std::optional<FixedScale> fixed_result;
  int channel_axis = 0;                        // the weights' axis of output channels
  bool has_int16 = true;                       // false where `types` has int16 and LiteRT does not
  std::optional<In> needs_relative_precision;  // an input whose small values matter as much as its large ones
};

// Everything opfit knows about one operator. Those without a definition pass through conversion untouched.
struct Definition {
  Op op = Op::CUSTOM;
  std::string_view custom_kind;
  Traits traits = 0;
  std::optional<In> second_data_operand;  // such as the value that PADV2 pads with
  std::string_view options_table;         // the options type of a new node, if any
  Arity inputs = 1;
  // If false, only inputs past the minimum count may be omitted, and none of a variadic operator's.
  bool checks_omitted_inputs = false;
  Arity outputs = 1;
  OperatorKind kind = OperatorKind::pure;

  // TypeSignature::data is the type of In::data, or of the first output if there are no inputs.
  TypeSignatures types;
  std::optional<In> weights_operand;  // whose type is TypeSignature::weights
  // Inputs whose contents `infer` and `prepare` read. If they are computed, both are called again when they change.
  std::vector<In> shape_operands;

  // Validates the call and gives each output's shape. The outputs' element types and quantisation are already set.
  // Null if the shapes are known only once the step has run; see Planner::resize.
  Shapes (*infer)(const Call&) = nullptr;

  // An `elementwise` operator that gives no map broadcasts, takes its axes in any order and runs in place.
  Axes axes;
  Aliasing aliasing = Aliasing::none;
  // The multiply-accumulates of one run, by the stored shapes, which may be invalid. Others cost only what they move.
  double (*macs)(const Node&) = nullptr;
  QuantizationFacts quantization;
  Activation activation = Activation::NONE;  // the fused activation that does the same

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

  Definition with(const QuantizationFacts& facts) && {
    quantization = facts;
    return std::move(*this);
  }
  std::string name() const { return op == Op::CUSTOM ? std::string(custom_kind) : cat(op); }
};

}  // namespace opfit::ops

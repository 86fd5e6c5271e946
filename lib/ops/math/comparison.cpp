#include "ops/math/elementwise.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_comparison(const Call& call) {
  require_dtype(call.in(In::rhs), call.in(In::lhs).dtype(), "the second input");
  require_dtype(call.out(), BOOL, "the output");
  return {broadcast(call.in(In::lhs).shape(), call.in(In::rhs).shape())};
}

// A comparison's result for each ordering of two numbers, so that one loop for each type serves all six operators.
struct TruthTable {
  bool below = false;
  bool same = false;
  bool above = false;
  bool unordered = false;

  constexpr bool is_symmetric() const { return below == above; }

  template <class T>
  bool operator()(T a, T b) const {
    return a < b ? below : a == b ? same : a > b ? above : unordered;
  }
};

// Quantised values are compared as real numbers with 8 fraction bits, so close ones count as equal.
kernels::ScaledInput comparable(const Operand& operand, std::string_view role) {
  const auto [scale, zero_point] = scaling_of(operand, role);
  return {zero_point, 8, kernels::Multiplier::of(scale)};
}

Step comparison_step(const Call& call, TruthTable truth) {
  const DType dtype = call.in().dtype();
  const bool is_quantized = call.in(In::lhs).type.is_quantized() || call.in(In::rhs).type.is_quantized();
  // TFLite orders int16 by stored value, and uses its scale only to test for equality.
  const bool by_scale = is_quantized && is_scaled(call.in().type) && (dtype != INT16 || truth.is_symmetric());
  if (!by_scale)
    return dispatch<float, int8_t, uint8_t, int16_t, int32_t, int64_t, bool>(
        dtype, [&]<class T>(T) { return broadcasting_step<T, bool>(call, truth); });
  const auto compare = [truth, first = comparable(call.in(In::lhs), "the first input"),
                        second = comparable(call.in(In::rhs), "the second input")](int32_t a, int32_t b) {
    return truth(first(a), second(b));
  };
  return dispatch<int8_t, uint8_t, int16_t>(dtype,
                                            [&]<class T>(T) { return broadcasting_step<T, bool>(call, compare); });
}

template <TruthTable Truth>
Definition comparison(Op op, std::string_view options_table, int int16_version) {
  TypeSignatures types{FLOAT32, INT8, UINT8, INT16, INT32, INT64};
  if (Truth.is_symmetric()) types.emplace_back(BOOL);
  return {.op = op,
          .traits = elementwise | compares_values,
          .options_table = options_table,
          .inputs = 2,
          .types = types,
          .infer = infer_comparison,
          .prepare = [](const Call& call, Planner&) { return comparison_step(call, Truth); },
          .type_versions = {{INT8, 2}, {INT16, int16_version}}};
}

}  // namespace

Definition equal() { return comparison<TruthTable{.same = true}>(Op::EQUAL, "EqualOptions", 5); }
Definition less() { return comparison<TruthTable{.below = true}>(Op::LESS, "LessOptions", 3); }
Definition greater() { return comparison<TruthTable{.above = true}>(Op::GREATER, "GreaterOptions", 1); }

Definition not_equal() {
  return comparison<TruthTable{.below = true, .above = true, .unordered = true}>(Op::NOT_EQUAL, "NotEqualOptions", 4);
}

Definition less_equal() {
  return comparison<TruthTable{.below = true, .same = true}>(Op::LESS_EQUAL, "LessEqualOptions", 1);
}

Definition greater_equal() {
  return comparison<TruthTable{.same = true, .above = true}>(Op::GREATER_EQUAL, "GreaterEqualOptions", 3);
}

}  // namespace opfit::ops

// The binary operators that work on raw values and ignore quantisation.
#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.hpp"
#include "ops/math/vector_binary.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// Each of these is a function of two floats and of two int64_t.
struct Larger {
  static constexpr auto kind = kernels::Binary::maximum;

  template <class T>
  static T of(T a, T b) {
    return a > b ? a : b;
  }
};

struct Smaller {
  static constexpr auto kind = kernels::Binary::minimum;

  template <class T>
  static T of(T a, T b) {
    return a < b ? a : b;
  }
};

struct FloorRemainder {
  static float of(float a, float b) { return with_sign_of(b, std::fmod(a, b)); }
  static int64_t of(int64_t a, int64_t b) {
    require(b != 0, "division by zero");
    return b == -1 ? 0 : with_sign_of(b, a % b);
  }

  template <class T>
  static T with_sign_of(T divisor, T remainder) {
    return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
  }
};

struct FloorQuotient {
  static float of(float a, float b) { return static_cast<float>(std::floor(static_cast<double>(a) / b)); }
  static int64_t of(int64_t a, int64_t b) {
    require(b != 0, "division by zero");
    if (b == -1) return wrapping<std::multiplies<>>(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
};

struct Power {
  static float of(float base, float exponent) { return std::pow(base, exponent); }
  static int64_t of(int64_t base, int64_t exponent) {
    require(exponent >= 0, "an integer is raised to the negative power ", exponent);
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2, base = wrapping<std::multiplies<>>(base, base))
      if (exponent % 2 == 1) result = wrapping<std::multiplies<>>(result, base);
    return result;
  }
};

template <class Function>
Step prepare_binary(const Call& call, Planner& /*planner*/) {
  if (call.out().dtype() != FLOAT32) return integer_step(call, Function::of);
  return broadcasting_step<float>(call, [](float a, float b) { return Function::of(a, b); });
}

template <class Function>
Step prepare_binary_extreme(const Call& call, Planner& planner) {
  if (has_vector_binary(call, planner)) return vector_binary_step(call, planner, {Function::kind});
  return prepare_binary<Function>(call, planner);
}

Step prepare_atan2(const Call& call, Planner& /*planner*/) {
  return broadcasting_step<float>(call, [](float y, float x) { return std::atan2(y, x); });
}

Step prepare_bitwise_xor(const Call& call, Planner& /*planner*/) {
  return integer_step(call, [](int64_t a, int64_t b) { return a ^ b; });
}

// The shift count is clamped to the type's width minus 1.
template <int Bits>
int64_t shifted_right(int64_t value, int64_t by) {
  return value >> std::clamp<int64_t>(by, 0, Bits - 1);
}

Step prepare_right_shift(const Call& call, Planner& /*planner*/) {
  const int bits = bit_width(call.out().dtype());
  return integer_step(call, bits == 8 ? shifted_right<8> : bits == 16 ? shifted_right<16> : shifted_right<32>);
}

Definition binary(Op op, std::string_view options_table, TypeSignatures types, Step (*prepare)(const Call&, Planner&),
                  std::vector<std::pair<DType, int>> type_versions = {}) {
  return {.op = op,
          .traits = elementwise,
          .options_table = options_table,
          .inputs = 2,
          .types = std::move(types),
          .infer = infer_elementwise,
          .prepare = prepare,
          .type_versions = std::move(type_versions)};
}

template <class Function>
Definition binary_extreme(Op op) {
  Definition definition = binary(op, "MaximumMinimumOptions", {FLOAT32, INT8, UINT8, INT16, INT32, INT64},
                                 prepare_binary_extreme<Function>, {{INT8, 2}, {INT16, 4}});
  definition.quantization.gain = Gain::shared;
  definition.feature_version = [](const Node& node) { return broadcasts_past_4d(node) ? 3 : 1; };
  return definition;
}

TypeSignatures bit_field_types() { return {INT8, UINT8, INT16, UINT16, INT32, UINT32}; }

}  // namespace

Definition maximum() { return binary_extreme<Larger>(Op::MAXIMUM).with(maximum_or_minimum); }
Definition minimum() { return binary_extreme<Smaller>(Op::MINIMUM).with(maximum_or_minimum); }

Definition floor_div() {
  return binary(Op::FLOOR_DIV, "FloorDivOptions", {FLOAT32, INT8, INT16, INT32, INT64}, prepare_binary<FloorQuotient>,
                {{FLOAT32, 2}, {INT8, 3}, {INT16, 3}})
      .with(discontinuous);
}

Definition floor_mod() {
  return binary(Op::FLOOR_MOD, "FloorModOptions", {FLOAT32, INT8, INT16, INT32, INT64}, prepare_binary<FloorRemainder>,
                {{INT8, 2}, {INT16, 2}})
      .with(discontinuous);
}

Definition pow() { return binary(Op::POW, "PowOptions", {FLOAT32, INT32}, prepare_binary<Power>); }
Definition atan2() { return binary(Op::ATAN2, "ATan2Options", {FLOAT32}, prepare_atan2); }
Definition bitwise_xor() {
  return binary(Op::BITWISE_XOR, "BitwiseXorOptions", bit_field_types(), prepare_bitwise_xor);
}
Definition right_shift() {
  return binary(Op::RIGHT_SHIFT, "RightShiftOptions", bit_field_types(), prepare_right_shift);
}

}  // namespace opfit::ops

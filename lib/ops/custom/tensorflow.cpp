// TensorFlow custom operators that share their code with a similar builtin.
#include "ops/math/elementwise.hpp"

namespace opfit::ops {

Definition batch_matmul();
Definition split_v();

namespace {

using enum fb::TensorType;

// The decoded options have the same field names as the builtin's.
Definition as_custom(std::string_view kind, const Definition& builtin) {
  return {.custom_kind = kind,
          .inputs = builtin.inputs,
          .outputs = builtin.outputs,
          .types = builtin.types,
          .weights_operand = builtin.weights_operand,
          .shape_operands = builtin.shape_operands,
          .infer = builtin.infer,
          .axes = {builtin.axes.map},
          .prepare = builtin.prepare};
}

// Unlike ADD, this does not clamp infinities and has no quantised form.
Step prepare_add_v2(const Call& call, Planner& /*planner*/) {
  if (call.out().dtype() == FLOAT32) return broadcasting_step<float>(call, std::plus<>());
  for (const Operand* operand : {call.inputs[0], call.inputs[1], call.outputs[0]})
    require(!operand->type.is_quantized(), "an operand has ", operand->quant(), ", expected plain integers");
  return integer_step(call, wrapping<std::plus<>, int64_t>);
}

Shapes infer_matmul(const Call& call) {
  require_rank(call.in(In::lhs), 2, "the first input");
  require_rank(call.in(In::rhs), 2, "the second input");
  return batch_matmul().infer(call);
}

}  // namespace

Definition tensorflow_add_v2() {
  return {.custom_kind = "AddV2",
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT16, INT32, INT64},
          .infer = infer_elementwise,
          .axes = {broadcast_axes},
          .prepare = prepare_add_v2};
}

Definition tensorflow_batch_matmul_v2() {
  Definition definition = as_custom("BatchMatMulV2", batch_matmul());
  definition.types = {{FLOAT32, FLOAT32, FLOAT32}};
  return definition;
}

Definition tensorflow_matmul() {
  Definition definition = as_custom("MatMul", tensorflow_batch_matmul_v2());
  definition.infer = infer_matmul;
  return definition;
}

Definition tensorflow_split_v() { return as_custom("SplitV", split_v()); }

}  // namespace opfit::ops

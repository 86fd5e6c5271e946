#include "targets/tflite_micro/arena_plan.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "targets/fit.hpp"
#include "targets/rules.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

namespace opfit::targets::micro {
namespace {

// A variable is kept apart unless the offline plan places it, and a handle lies in its kernel's own data.
size_t planned_bytes(const Tensor& tensor, bool has_offset) {
  const bool is_handle = tensor.producer() != nullptr && tensor.producer()->op == Op::VAR_HANDLE;
  return tensor.data.empty() && !is_handle && (has_offset || !tensor.is_variable) ? tensor_bytes(tensor) : 0;
}

// In the reference kernels and in CMSIS-NN's, these read each element before they write the same one. SLICE,
// CONCATENATION and SQUEEZE copy bytes onto themselves, which GCC and Clang require memcpy to allow.
bool is_right_in_place(const Node& node) {
  using enum fb::BuiltinOperator;
  return is_among(
      node.op,
      {ABS,        ADD,        CEIL,    CONCATENATION, COS,     DIV,     ELU,   EXP,  EXPAND_DIMS, FLOOR,
       HARD_SWISH, LEAKY_RELU, LOG,     LOGISTIC,      MAXIMUM, MINIMUM, MUL,   NEG,  PRELU,       QUANTIZE,
       RELU,       RELU6,      RESHAPE, ROUND,         RSQRT,   SIN,     SLICE, SQRT, SQUARE,      SQUARED_DIFFERENCE,
       SQUEEZE,    SUB,        TANH});
}

}  // namespace

size_t ArenaPlan::bytes() const { return aligned(std::max(buffers.bytes + loading.persistent, loading.peak)); }

ArenaPlan plan_arena(const Model& model, const TensorOffsets& offline, Width width) {
  memory::ArenaRules rules = sharing_rules();
  rules.tensor_bytes = [&](const Tensor& tensor) { return planned_bytes(tensor, offline.contains(&tensor)); };
  rules.shares = nullptr;
  const memory::ModelSchedule run(model, rules);
  memory::Liveness liveness = memory::analyze(run.schedule);
  for (size_t i = 0; i < run.tensors.size(); ++i)
    if (offline.contains(run.tensors[i])) liveness.blocks[i].fixed_offset = offline.at(run.tensors[i]);
  return {memory::place_greedily(liveness), loading_bytes(model, offline, liveness.blocks.size(), width)};
}

memory::ArenaRules sharing_rules() {
  return {.alignment = arena_alignment,
          .tensor_bytes = [](const Tensor& tensor) { return planned_bytes(tensor, false); },
          .scratch = [](const Node& node) { return kernel_memory(node).scratch; },
          .shares = is_right_in_place};
}

bool may_place_tensors(const Model& model) {
  return std::ranges::all_of(model.subgraphs, [](const Graph& graph) {
    return std::ranges::all_of(graph.nodes(), [](const Node& node) { return ops::find_definition(node) != nullptr; });
  });
}

TensorOffsets tight_offsets(const Model& model) {
  const ArenaPlan online = plan_arena(model, {});
  const memory::ModelSchedule run(model, sharing_rules());
  const memory::MemoryPlan plan = memory::place_tightly(memory::analyze(run.schedule));
  TensorOffsets offsets;
  for (size_t i = 0; i < run.tensors.size(); ++i) offsets[run.tensors[i]] = plan.offsets[i];
  return plan.bytes <= INT32_MAX && plan_arena(model, offsets).bytes() < online.bytes() ? offsets : TensorOffsets();
}

void place_tensors(Model& model, const Target& target) {
  if (!may_place_tensors(model) || first_violation(model, target)) return;
  const TensorOffsets offsets = tight_offsets(model);
  if (plan_arena(model, offsets).bytes() < plan_arena(model, read_offline_plan(model)).bytes())
    write_offline_plan(model, offsets);
}

}  // namespace opfit::targets::micro

#include "runtime/fusion.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/activation.hpp"
#include "ops/operators.hpp"
#include "ops/unary/elementwise.hpp"

namespace opfit::runtime {
namespace {

bool is_continuous(const Node& node) {
  return node.op != Op::CUSTOM && !ops::has_trait(node, ops::discontinuous) &&
         ops::find_definition(node)->kind != ops::OperatorKind::stateful;
}

// A fused kernel reads its inputs later than the nodes would have, so none may be a variable.
bool can_move(const Stage& stage) {
  const auto is_variable = [](const ops::Operand* x) { return x != nullptr && x->tensor->is_variable; };
  const ops::Call& call = stage.call;
  return !stage.is_dynamic && call.outputs.size() == 1 && call.out().size() > 0 && !is_variable(call.outputs[0]) &&
         std::ranges::none_of(call.inputs, is_variable);
}

// CONV_2D(PAD(x))
std::optional<Fusion> fuse_padding(const Stage& last, const PrivateWriter& writer) {
  const Stage* found = ops::has_trait(last.call.node, ops::pads_input) ? writer(last.call.in()) : nullptr;
  if (found == nullptr) return std::nullopt;
  const ops::Call& pad = found->call;
  if (!ops::has_trait(pad.node, ops::pads_with_zeros) || pad.inputs.size() != 2 || pad.in().size() == 0)
    return std::nullopt;
  // Dynamic-range kernels take their scale from the whole input, including its padding.
  if (last.call.in(In::weights).dtype() != pad.in().dtype() || pad.in().quant() != pad.out().quant())
    return std::nullopt;
  const std::vector<int64_t> amounts = pad.in(In::paddings).integers();
  if (amounts[0] != 0 || amounts[1] != 0 || amounts[6] != 0 || amounts[7] != 0) return std::nullopt;

  Fusion fusion{{found}, last};
  fusion.result.call.inputs[0] = pad.inputs[0];
  fusion.result.call.paddings = {amounts[2], amounts[3], amounts[4], amounts[5]};
  return fusion;
}

// RELU(CONV_2D(x)), in float
std::optional<Fusion> fuse_clamp(const Stage& last, const PrivateWriter& writer) {
  const Activation clamp = ops::find_definition(last.call.node)->activation;
  const Stage* found = clamp != Activation::NONE && is_plain_float(&last) ? writer(last.call.in()) : nullptr;
  if (found == nullptr) return std::nullopt;
  const ops::Call& call = found->call;
  if (!ops::has_trait(call.node, ops::clamps_result) || !call.options().has(opt::fused_activation_function) ||
      call.options().activation() != Activation::NONE)
    return std::nullopt;

  const auto node = std::make_shared<Node>(call.node);
  node->options.set({opt::fused_activation_function, clamp});
  return Fusion{{found},
                {{*node, call.inputs, last.call.outputs, call.paddings, last.call.may_break_ties},
                 false,
                 found->prepare,
                 node,
                 found->uses_of_input}};
}

ops::Step swish_step(const ops::Call& call, ops::Planner& planner) {
  const auto [min, max] = ops::float_bounds(call.options().activation());
  return ops::vector_step_or(call, planner, {kernels::Unary::swish, {min, max}}, nullptr);
}

// x * LOGISTIC(x)
std::optional<Fusion> fuse_swish(const Stage& last, const PrivateWriter& writer) {
  if (last.call.node.op != Op::MUL || !is_plain_float(&last)) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Stage* gate = writer(last.call.in(side));
    if (is_plain_float(gate) && gate->call.node.op == Op::LOGISTIC &&
        gate->call.inputs[0] == last.call.inputs[1 - side])
      return Fusion{{gate}, {{last.call.node, gate->call.inputs, last.call.outputs}, false, swish_step, nullptr, 2}};
  }
  return std::nullopt;
}

struct FusionRule {
  std::optional<Fusion> (*match)(const Stage&, const PrivateWriter&);
  bool needs_vectors = true;
};

constexpr std::array<FusionRule, 5> fusion_rules{
    {{fuse_padding, false}, {fuse_clamp, false}, {fuse_swish}, {fuse_attention}, {fuse_normalization}}};

template <class Match>
void fuse_where(std::list<Stage>& stages, const Match& match) {
  std::unordered_map<const ops::Operand*, std::list<Stage>::iterator> writers;
  const PrivateWriter writer = [&](const ops::Operand& operand) {
    const auto found = writers.find(&operand);
    return found != writers.end() && operand.tensor->only_reader() != nullptr ? &*found->second : nullptr;
  };
  for (auto stage = stages.begin(); stage != stages.end(); ++stage) {
    if (!can_move(*stage)) continue;
    if (std::optional<Fusion> fusion = match(*stage, writer)) {
      for (const Stage* absorbed : fusion->absorbed) stages.erase(writers.extract(&absorbed->call.out()).mapped());
      stage = stages.insert(stages.erase(stage), std::move(fusion->result));
    }
    writers[&stage->call.out()] = stage;
  }
}

}  // namespace

bool is_plain_float(const Stage* stage) {
  const auto suits = [](const ops::Operand* x) {
    return x != nullptr && (x->dtype() == DType::FLOAT32 || (x->dtype() == DType::INT32 && x->is_constant));
  };
  return stage != nullptr && !stage->prepare && stage->call.out().dtype() == DType::FLOAT32 &&
         std::ranges::all_of(stage->call.inputs, suits);
}

void fuse(std::list<Stage>& stages, kernels::Isa isa) {
  const bool has_vectors = isa != kernels::Isa::scalar;
  fuse_where(stages, [&](const Stage& last, const PrivateWriter& writer) -> std::optional<Fusion> {
    for (const FusionRule& rule : fusion_rules)
      if (std::optional<Fusion> fusion = has_vectors || !rule.needs_vectors ? rule.match(last, writer) : std::nullopt)
        return fusion;
    return std::nullopt;
  });
  // Its last layer must first take in the RELU that follows.
  if (has_vectors)
    fuse_where(stages,
               [isa](const Stage& last, const PrivateWriter& writer) { return fuse_bottleneck(last, writer, isa); });
}

std::vector<bool> tensors_without_ties(const Graph& graph) {
  std::vector<bool> result(graph.tensors().size(), true);
  const auto passes = [&](const Tensor* output) { return output->dtype() == DType::FLOAT32 && result[output->id()]; };
  for (auto node = graph.nodes().end(); node != graph.nodes().begin();) {
    --node;
    if (is_continuous(*node) && std::ranges::all_of(node->outputs(), passes)) continue;
    for (const Tensor* input : node->inputs())
      if (input != nullptr) result[input->id()] = false;
  }
  return result;
}

}  // namespace opfit::runtime

#include "runtime/fusion.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "ops/operators.hpp"

namespace opfit::runtime {
namespace {

const Node* only_reader(const Tensor& tensor) {
  const bool is_private = !tensor.is_exposed() && tensor.uses().size() == 1 && tensor.uses()[0].operand == 0;
  return is_private ? tensor.uses()[0].node : nullptr;
}

bool is_continuous(const Node& node) {
  constexpr std::array stepped{Op::CEIL,      Op::CUSTOM,    Op::FAKE_QUANT, Op::FLOOR,
                               Op::FLOOR_DIV, Op::FLOOR_MOD, Op::ROUND,      Op::SIGN};
  return std::ranges::count(stepped, node.op) == 0 && ops::find_definition(node)->kind != ops::OperatorKind::stateful;
}

}  // namespace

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

std::optional<ops::ImagePaddings> fusable_paddings(const ops::Call& pad) {
  if (pad.node.op != Op::PAD || pad.inputs.size() != 2 || pad.in().rank() != 4 || pad.in().size() == 0)
    return std::nullopt;
  const Node* reader = only_reader(*pad.node.output());
  if (reader == nullptr || (reader->op != Op::CONV_2D && reader->op != Op::DEPTHWISE_CONV_2D)) return std::nullopt;
  // Dynamic-range kernels take their scale from the whole input, including its padding.
  const Tensor& filter = *reader->input(1);
  const bool is_plain = filter.dtype() == pad.in().dtype() && !pad.in().tensor->is_variable;
  if (!is_plain || pad.in().quant() != pad.out().quant()) return std::nullopt;
  const std::vector<int64_t> amounts = pad.in(1).integers();
  if (amounts[0] != 0 || amounts[1] != 0 || amounts[6] != 0 || amounts[7] != 0) return std::nullopt;
  return ops::ImagePaddings{amounts[2], amounts[3], amounts[4], amounts[5]};
}

std::optional<FusedActivation> activation_after(const Node& node) {
  static const std::map<Op, Activation> clamps{
      {Op::RELU, Activation::RELU}, {Op::RELU6, Activation::RELU6}, {Op::RELU_N1_TO_1, Activation::RELU_N1_TO_1}};
  constexpr std::array clamping{
      Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED, Op::TRANSPOSE_CONV, Op::ADD, Op::SUB, Op::MUL};
  if (std::ranges::count(clamping, node.op) == 0 || node.outputs().size() != 1 ||
      node.output()->dtype() != DType::FLOAT32 || !node.options.has(opt::fused_activation_function) ||
      node.options.activation() != Activation::NONE)
    return std::nullopt;
  const Node* reader = only_reader(*node.output());
  if (reader == nullptr || !clamps.contains(reader->op) || reader->output()->dtype() != DType::FLOAT32 ||
      reader->output()->is_input())
    return std::nullopt;
  return FusedActivation{reader, clamps.at(reader->op)};
}

}  // namespace opfit::runtime

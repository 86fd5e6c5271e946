#include "runtime/fusion.hpp"

#include <algorithm>
#include <array>

#include "ops/operators.hpp"

namespace opfit::runtime {
namespace {

bool is_continuous(const Node& node) {
  return node.op != Op::CUSTOM && !ops::has_trait(node, ops::discontinuous) &&
         ops::find_definition(node)->kind != ops::OperatorKind::stateful;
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
  if (!ops::has_trait(pad.node, ops::pads_with_zeros) || pad.inputs.size() != 2 || pad.in().rank() != 4 ||
      pad.in().size() == 0)
    return std::nullopt;
  const Node* reader = pad.node.output()->only_reader();
  if (reader == nullptr || !ops::has_trait(*reader, ops::pads_input) || reader->input() != pad.node.output())
    return std::nullopt;
  // Dynamic-range kernels take their scale from the whole input, including its padding.
  const Tensor& filter = *reader->input(In::weights);
  const bool is_plain = filter.dtype() == pad.in().dtype() && !pad.in().tensor->is_variable;
  if (!is_plain || pad.in().quant() != pad.out().quant()) return std::nullopt;
  const std::vector<int64_t> amounts = pad.in(In::paddings).integers();
  if (amounts[0] != 0 || amounts[1] != 0 || amounts[6] != 0 || amounts[7] != 0) return std::nullopt;
  return ops::ImagePaddings{amounts[2], amounts[3], amounts[4], amounts[5]};
}

std::optional<FusedActivation> activation_after(const Node& node) {
  if (!ops::has_trait(node, ops::clamps_result) || node.outputs().size() != 1 ||
      node.output()->dtype() != DType::FLOAT32 || !node.options.has(opt::fused_activation_function) ||
      node.options.activation() != Activation::NONE)
    return std::nullopt;
  const Node* reader = node.output()->only_reader();
  const Activation clamp = reader != nullptr ? ops::find_definition(*reader)->activation : Activation::NONE;
  if (clamp == Activation::NONE || reader->output()->dtype() != DType::FLOAT32 || reader->output()->is_input())
    return std::nullopt;
  return FusedActivation{reader, clamp};
}

}  // namespace opfit::runtime

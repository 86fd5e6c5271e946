#include <cctype>
#include <set>

#include "targets/tflite_micro/arena_plan.hpp"
#include "targets/tflite_micro/custom_kernels.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

namespace opfit::targets::micro {
namespace {

// "CONV_2D" gives "AddConv2D".
std::string registration_of(const Node& node) {
  static const std::map<Op, std::string_view> irregular{
      {Op::BATCH_MATMUL, "BatchMatMul"},
      {Op::CUMSUM, "CumSum"},
      {Op::PADV2, "PadV2"},
      {Op::UNIDIRECTIONAL_SEQUENCE_LSTM, "UnidirectionalSequenceLSTM"}};
  if (node.op == Op::CUSTOM) return custom_registration(node);
  if (irregular.contains(node.op)) return cat("Add", irregular.at(node.op));
  std::string name = "Add";
  char before = '_';
  for (const char letter : cat(node.op)) {
    if (letter != '_') name += std::isupper(before) != 0 ? static_cast<char>(std::tolower(letter)) : letter;
    before = letter;
  }
  return name;
}

}  // namespace

Footprint footprint_of(const Model& model) {
  std::set<std::string> registrations;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) registrations.insert(registration_of(node));
  return {plan_arena(model).bytes(), {registrations.begin(), registrations.end()}};
}

}  // namespace opfit::targets::micro

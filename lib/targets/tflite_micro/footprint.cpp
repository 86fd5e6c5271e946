#include <algorithm>
#include <cctype>
#include <set>

#include "runtime/arena.hpp"
#include "targets/rules.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

namespace opfit::targets::micro {
namespace {

// The interpreter's own records, on a 64-bit host. A 32-bit device needs less.
constexpr size_t bytes_for_interpreter = 2048;
constexpr size_t bytes_for_tensor = 48;
constexpr size_t bytes_for_node = 320;
constexpr size_t bytes_for_channel = 8;  // a multiplier and a shift

// "CONV_2D" gives "AddConv2D".
std::string registration_of(const Node& node) {
  static const std::map<Op, std::string_view> irregular{
      {Op::BATCH_MATMUL, "BatchMatMul"},
      {Op::CUMSUM, "CumSum"},
      {Op::CUSTOM, "DetectionPostprocess"},
      {Op::PADV2, "PadV2"},
      {Op::UNIDIRECTIONAL_SEQUENCE_LSTM, "UnidirectionalSequenceLSTM"}};
  if (irregular.contains(node.op)) return cat("Add", irregular.at(node.op));
  std::string name = "Add";
  char before = '_';
  for (const char letter : cat(node.op)) {
    if (letter != '_') name += std::isupper(before) != 0 ? static_cast<char>(std::tolower(letter)) : letter;
    before = letter;
  }
  return name;
}

// Resource handles have no size of their own.
size_t bytes_of(const Tensor& tensor) { return tensor.dtype() == DType::RESOURCE ? 4 : tensor.type.byte_size(); }

// What a kernel asks for while it runs.
size_t scratch_bytes(const Node& node) {
  const bool is_quantized = !node.outputs().empty() && node.output()->type.is_quantized();
  switch (node.op) {
    case Op::TRANSPOSE_CONV:
    case Op::MEAN:
    case Op::SUM:
      return is_quantized ? node.output()->shape().elements() * 4 + 128 : 128;
    case Op::CONV_2D:
    case Op::DEPTHWISE_CONV_2D:
      return node.input(1)->dtype() == DType::INT4 ? node.input(1)->shape().elements() : 0;
    case Op::UNIDIRECTIONAL_SEQUENCE_LSTM:
      return 4 * (bytes_of(*node.input(19)) + 16);
    case Op::CUSTOM:
      return 2 * bytes_of(*node.input(0)) + 8 * bytes_of(*node.input(1)) + 4096;
    default:
      return 0;
  }
}

// What a kernel keeps for as long as the model is loaded.
size_t persistent_bytes(const Node& node) {
  size_t bytes = bytes_for_node;
  if (node.op == Op::BATCH_MATMUL) return 2 * bytes + bytes_of(*node.input(0)) + bytes_of(*node.input(1));
  if (node.op == Op::UNIDIRECTIONAL_SEQUENCE_LSTM) return 8 * bytes;
  if (node.op == Op::ASSIGN_VARIABLE) return bytes + bytes_of(*node.input(1));
  if (node.op == Op::SOFTMAX && node.input()->dtype() == DType::INT16) return bytes + 2 * 513 * sizeof(int16_t);
  if (definition_of(node).weights_operand && node.output()->rank() > 0)
    bytes += bytes_for_channel * node.output()->shape().back();
  return bytes;
}

size_t arena_bytes(const Graph& graph) {
  const size_t end = graph.nodes().size();
  std::vector<runtime::Lifetime> lifetimes(graph.tensors().size());
  size_t kept = 0;
  for (const Tensor& tensor : graph.tensors()) {
    if (tensor.is_retired()) continue;
    kept += bytes_for_tensor + (tensor.is_variable ? bytes_of(tensor) : 0);
    if (tensor.is_input() || tensor.producer() != nullptr) lifetimes[tensor.id()].bytes = bytes_of(tensor);
  }
  size_t step = 0;
  for (const Node& node : graph.nodes()) {
    for (const Tensor* input : node.inputs())
      if (input != nullptr) lifetimes[input->id()].last = step;
    for (const Tensor* output : node.outputs()) lifetimes[output->id()].first = lifetimes[output->id()].last = step;
    lifetimes.push_back({scratch_bytes(node), step, step});
    kept += persistent_bytes(node);
    ++step;
  }
  for (const Tensor* output : graph.outputs()) lifetimes[output->id()].last = end;
  // Planning itself takes room for each buffer, which the buffers then reuse.
  const size_t planning = lifetimes.size() * 80;
  std::erase_if(lifetimes, [](const runtime::Lifetime& lifetime) { return lifetime.bytes == 0; });
  return kept + std::max(runtime::plan_arena(lifetimes).bytes, planning);
}

}  // namespace

Footprint footprint_of(const Model& model) {
  size_t bytes = bytes_for_interpreter;
  std::set<std::string> registrations;
  for (const Graph& graph : model.subgraphs) {
    bytes += arena_bytes(graph);
    for (const Node& node : graph.nodes()) registrations.insert(registration_of(node));
  }
  return {bytes, {registrations.begin(), registrations.end()}};
}

}  // namespace opfit::targets::micro

// Every size here was read from the allocator of the running interpreter.
#include "targets/tflite_micro/kernel_memory.hpp"

#include <algorithm>
#include <map>

#include "ops/nn/lstm.hpp"
#include "ops/operators.hpp"
#include "targets/tflite_micro/custom_kernels.hpp"

namespace opfit::targets::micro {
namespace {

using enum fb::BuiltinOperator;

// The operands that a kernel's Prepare looks at.
enum class Inspects : uint8_t { all, none, first_input, inputs, input_and_output };

struct KernelSizes {
  size_t options = 0;
  size_t state = 0;
  Inspects inspects = Inspects::all;
};

KernelSizes sizes_of(Op op) {
  using enum Inspects;
  static const auto sizes = [] {
    const std::vector<std::pair<KernelSizes, std::vector<Op>>> groups{
        {{0, 0, none}, {FLOOR, LOGICAL_AND, LOGICAL_OR, MAXIMUM, MINIMUM, NEG}},
        {{0, 0, first_input}, {READ_VARIABLE}},
        {{0, 0, input_and_output}, {BATCH_TO_SPACE_ND}},
        {{0, 1}, {SELECT_V2}},
        {{0, 4, input_and_output}, {SPACE_TO_BATCH_ND}},
        {{0, 4}, {ASSIGN_VARIABLE}},
        {{0, 8, first_input}, {RELU6}},
        {{0, 16}, {LOGISTIC, TANH}},
        {{0, 20}, {HARD_SWISH}},
        {{0, 28}, {ABS, PRELU, RELU, RSQRT}},
        {{0, 32}, {DEQUANTIZE, QUANTIZE}},
        {{0, 32, inputs}, {EQUAL, GREATER, GREATER_EQUAL, LESS, LESS_EQUAL, NOT_EQUAL}},
        {{0, 56}, {PAD, PADV2}},
        {{0, 112}, {SQUARED_DIFFERENCE}},
        {{0, 256}, {ELU}},
        {{1, 44}, {MEAN, REDUCE_ALL, REDUCE_MAX, REDUCE_MIN, SUM}},
        {{2, 0}, {CUMSUM, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR}},
        {{3, 32}, {BATCH_MATMUL}},
        {{4, 0}, {DEPTH_TO_SPACE, SPACE_TO_DEPTH}},
        {{4, 0, none}, {ARG_MAX, ARG_MIN, SHAPE}},
        {{4, 0, first_input}, {SPLIT, SPLIT_V}},
        {{4, 4}, {L2_NORMALIZATION}},
        {{4, 8}, {CALL_ONCE}},
        {{4, 20}, {MIRROR_PAD}},
        {{4, 24}, {LEAKY_RELU}},
        {{4, 28}, {DIV}},
        {{4, 36}, {MUL}},
        {{4, 80}, {SOFTMAX}},
        {{8, 0}, {CAST, GATHER}},
        {{8, 0, none}, {PACK, UNPACK}},
        {{8, 8, first_input}, {IF}},
        {{8, 8, none}, {WHILE}},
        {{8, 52}, {SUB}},
        {{8, 60}, {ADD}},
        {{8, 80}, {CONCATENATION}},
        {{12, 36}, {SVDF}},
        {{16, 4, none}, {VAR_HANDLE}},
        {{16, 688}, {UNIDIRECTIONAL_SEQUENCE_LSTM}},
        {{20, 88}, {TRANSPOSE_CONV}},
        {{24, 84}, {STRIDED_SLICE}},
        {{28, 80}, {CONV_2D, DEPTHWISE_CONV_2D}},
        {{32, 72}, {FULLY_CONNECTED}},
        {{36, 0, input_and_output}, {RESHAPE, SQUEEZE}},
        {{40, 0}, {L2_POOL_2D}},
        {{40, 32}, {AVERAGE_POOL_2D, MAX_POOL_2D}}};
    std::map<Op, KernelSizes> by_operator;
    for (const auto& [shared, operators] : groups)
      for (const Op each : operators) by_operator[each] = shared;
    return by_operator;
  }();
  const auto found = sizes.find(op);
  return found != sizes.end() ? found->second : KernelSizes{};
}

// These hold pointers. Custom kernels and scratch keep their 64-bit sizes, which are never too small.
KernelSizes sizes_of(Op op, Width width) {
  static const std::map<Op, std::pair<size_t, size_t>> narrow{
      {CONCATENATION, {8, 24}}, {CONV_2D, {28, 56}},        {DEPTHWISE_CONV_2D, {28, 56}}, {FULLY_CONNECTED, {16, 48}},
      {SOFTMAX, {4, 56}},       {TRANSPOSE_CONV, {20, 72}}, {VAR_HANDLE, {8, 4}}};
  KernelSizes sizes = sizes_of(op);
  if (width == Width::bits_32 && narrow.contains(op)) std::tie(sizes.options, sizes.state) = narrow.at(op);
  return sizes;
}

Tensors inspected_operands(const Node& node, Inspects which) {
  if (which == Inspects::none) return {};
  if (which == Inspects::first_input) return {node.input()};
  if (which == Inspects::input_and_output) return {node.input(), node.output()};
  Tensors operands = node.inputs();
  if (which == Inspects::all) operands.insert(operands.end(), node.outputs().begin(), node.outputs().end());
  std::erase(operands, nullptr);
  return operands;
}

size_t words(Dim count) { return 4 * static_cast<size_t>(count); }

// A TfLiteIntArray.
size_t shape_bytes(const Tensor* tensor) { return words(1 + tensor->rank()); }

void add_int4_scratch(const Tensor* weights, KernelMemory& memory) {
  if (weights->dtype() == DType::INT4) memory.scratch.push_back(tensor_bytes(*weights));
}

// A multiplier and a shift for each channel, even in float. The operands are inspected again to compute them.
void add_convolution(const Node& node, KernelMemory& memory) {
  Tensor* x = node.input(In::data);
  Tensor* filter = node.input(In::weights);
  memory.persistent.assign(2, words(filter->shape()[ops::channel_axis(node)]));
  memory.inspected.insert(memory.inspected.end(), {x, filter, node.output()});
  add_int4_scratch(filter, memory);
  if (node.op != TRANSPOSE_CONV) return;
  std::erase(memory.inspected, node.input(In::shape));
  if (x->dtype() == DType::FLOAT32) {
    memory.inspected = {x, filter, node.output()};
    return;
  }
  memory.scratch.push_back(words(node.output()->shape().elements()) * element_size(x->dtype()));
  if (const Tensor* bias = node.optional_input(In::bias); bias != nullptr && bias->dtype() == DType::INT16)
    memory.scratch.push_back(2 * words(bias->shape().elements()));
}

// It keeps a transposed copy of an operand whose layout is not the one that it multiplies.
void add_batch_matmul(const Node& node, KernelMemory& memory) {
  constexpr size_t quantization = 28, eval_tensor = 24;
  if (node.input()->dtype() != DType::FLOAT32) memory.persistent.push_back(quantization);
  for (const In side : {In::lhs, In::rhs})
    if (side == In::lhs ? node.options[opt::adj_x] : !node.options[opt::adj_y])
      memory.persistent.insert(memory.persistent.end(),
                               {eval_tensor, shape_bytes(node.input(side)), tensor_bytes(*node.input(side))});
  memory.persistent.push_back(shape_bytes(node.output()));
}

void add_reduction(const Node& node, KernelMemory& memory) {
  const bool is_quantized = node.input()->dtype() == DType::INT8 || node.input()->dtype() == DType::INT16;
  if (is_quantized && (node.op == MEAN || node.op == SUM))
    memory.scratch.push_back(words(node.output()->shape().elements()));
  memory.scratch.insert(memory.scratch.end(),
                        {words(node.input()->rank()), words(node.input(In::axes)->shape().elements())});
  memory.inspected.insert(memory.inspected.end(), node.inputs().begin(), node.inputs().end());
  if (node.input()->dtype() == DType::INT8) memory.inspected.push_back(node.output());
}

// What depends on the operands.
void add_variable_parts(const Node& node, KernelMemory& memory) {
  constexpr size_t int16_table = 513 * sizeof(int16_t);
  switch (node.op) {
    case CONV_2D:
    case DEPTHWISE_CONV_2D:
    case TRANSPOSE_CONV:
      return add_convolution(node, memory);
    case BATCH_MATMUL:
      return add_batch_matmul(node, memory);
    case MEAN:
    case REDUCE_ALL:
    case REDUCE_MAX:
    case REDUCE_MIN:
    case SUM:
      return add_reduction(node, memory);
    case FULLY_CONNECTED:
      if (const Quantization& quant = node.input(In::weights)->quant(); quant.is_per_channel())
        memory.persistent.assign(2, words(std::ssize(quant.scales)));
      return add_int4_scratch(node.input(In::weights), memory);
    case ADD_N:
      return memory.scratch.push_back(8 * node.inputs().size());
    case CONCATENATION:
    case TANH:
      return memory.inspected.push_back(node.input());
    case EMBEDDING_LOOKUP:
      memory.persistent.push_back(16);
      [[fallthrough]];
    case DEPTH_TO_SPACE:
    case GATHER:
    case GATHER_ND:
    case L2_POOL_2D:
    case SPACE_TO_DEPTH:
      return memory.persistent.push_back(shape_bytes(node.output()));
    case LOG_SOFTMAX:
      return memory.persistent.assign(node.input()->dtype() == DType::INT8 ? 1 : 0, 40);
    case MIRROR_PAD:
      return memory.scratch.assign(2, words(node.input()->rank()));
    case SOFTMAX:
      return memory.persistent.assign(node.input()->dtype() == DType::INT16 ? 2 : 0, int16_table);
    case SVDF:
      memory.scratch.push_back(words(checked_mul(node.input()->shape()[0], node.input(In::weights)->shape()[0])));
      if (node.input()->dtype() == DType::INT8) memory.scratch.push_back(words(node.output()->shape().elements()));
      return;
    case UNIDIRECTIONAL_SEQUENCE_LSTM:
      return memory.scratch.assign(4, tensor_bytes(*node.input(ops::lstm_operand::cell)));
    default:
      return;
  }
}

}  // namespace

size_t tensor_bytes(const Tensor& tensor) {
  const size_t each = tensor.dtype() == DType::RESOURCE ? 4 : std::max(bit_width(tensor.dtype()) / 8, 1);
  return checked_mul(tensor.shape().elements(), static_cast<Dim>(each));
}

size_t fixed_kernel_bytes(Op op) { return sizes_of(op).options + aligned(sizes_of(op).state); }

KernelMemory kernel_memory(const Node& node, Width width) {
  const auto [options, state, inspects] = sizes_of(node.op, width);
  const bool has_pointers = width == Width::bits_64 && (node.op == FULLY_CONNECTED || node.op == VAR_HANDLE);
  KernelMemory memory{.options = options,
                      .options_alignment = has_pointers   ? 8U
                                           : options >= 4 ? 4U
                                                          : 1U,
                      .state = state,
                      .inspected = inspected_operands(node, inspects)};
  if (node.op == CUSTOM)
    add_custom_kernel_memory(node, memory);
  else
    add_variable_parts(node, memory);
  return memory;
}

}  // namespace opfit::targets::micro

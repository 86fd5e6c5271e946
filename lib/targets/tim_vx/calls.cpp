#include <algorithm>
#include <array>

#include "ops/window.hpp"
#include "targets/rules.hpp"
#include "targets/tim_vx/tim_vx.hpp"

// TIM-VX writes shapes and axes innermost first, and windows as {width, height}.
namespace opfit::targets {
namespace {

struct VxOperation {
  Op op;
  std::string_view name;
};

constexpr auto vx_operations = std::to_array<VxOperation>({
    {Op::CONV_2D, "Conv2d"},
    {Op::DEPTHWISE_CONV_2D, "Conv2d"},
    {Op::TRANSPOSE_CONV, "DeConv2d"},
    {Op::CONV_3D, "Conv3d"},
    {Op::FULLY_CONNECTED, "FullyConnected"},
    {Op::BATCH_MATMUL, "Matmul"},
    {Op::MAX_POOL_2D, "Pool2d"},
    {Op::AVERAGE_POOL_2D, "Pool2d"},
    {Op::ARG_MAX, "ArgMax"},
    {Op::ARG_MIN, "ArgMin"},
    {Op::SPLIT, "Split"},
    {Op::SPLIT_V, "Split"},
    {Op::CONCATENATION, "Concat"},
    {Op::PACK, "Stack"},
    {Op::UNPACK, "Unstack"},
    {Op::SLICE, "Slice"},
    {Op::STRIDED_SLICE, "StridedSlice"},
    {Op::RESHAPE, "Reshape"},
    {Op::EXPAND_DIMS, "Reshape"},
    {Op::SQUEEZE, "Squeeze"},
    {Op::TRANSPOSE, "Transpose"},
    {Op::REVERSE_V2, "Reverse"},
    {Op::PAD, "Pad"},
    {Op::MIRROR_PAD, "Pad"},
    {Op::ADD, "Add"},
    {Op::SUB, "Sub"},
    {Op::MUL, "Multiply"},
    {Op::DIV, "Div"},
    {Op::MAXIMUM, "Maximum"},
    {Op::MINIMUM, "Minimum"},
    {Op::FLOOR_DIV, "FloorDiv"},
    {Op::ADD_N, "AddN"},
    {Op::PRELU, "Prelu"},
    {Op::POW, "Pow"},
    {Op::SQUARED_DIFFERENCE, "Sub, Pow"},
    {Op::EQUAL, "Equal"},
    {Op::NOT_EQUAL, "NotEqual"},
    {Op::LESS, "Less"},
    {Op::LESS_EQUAL, "LessOrEqual"},
    {Op::GREATER, "Greater"},
    {Op::GREATER_EQUAL, "GreaterOrEqual"},
    {Op::LOGICAL_AND, "LogicalAnd"},
    {Op::LOGICAL_OR, "LogicalOr"},
    {Op::LOGICAL_NOT, "LogicalNot"},
    {Op::SELECT, "Select"},
    {Op::SELECT_V2, "Select"},
    {Op::ABS, "Abs"},
    {Op::NEG, "Neg"},
    {Op::SIN, "Sin"},
    {Op::EXP, "Exp"},
    {Op::LOG, "Log"},
    {Op::SQRT, "Sqrt"},
    {Op::RSQRT, "Rsqrt"},
    {Op::SQUARE, "Square"},
    {Op::FLOOR, "Floor"},
    {Op::RELU, "Relu"},
    {Op::RELU6, "Relu6"},
    {Op::RELU_N1_TO_1, "Relu1"},
    {Op::LEAKY_RELU, "LeakyRelu"},
    {Op::ELU, "Elu"},
    {Op::GELU, "Gelu"},
    {Op::HARD_SWISH, "HardSwish"},
    {Op::LOGISTIC, "Sigmoid"},
    {Op::TANH, "Tanh"},
    {Op::SOFTMAX, "Softmax"},
    {Op::MEAN, "ReduceMean"},
    {Op::SUM, "ReduceSum"},
    {Op::REDUCE_MAX, "ReduceMax"},
    {Op::REDUCE_MIN, "ReduceMin"},
    {Op::REDUCE_PROD, "ReduceProd"},
    {Op::REDUCE_ANY, "ReduceAny"},
    {Op::CAST, "Cast"},
    {Op::QUANTIZE, "DataConvert"},
    {Op::DEQUANTIZE, "DataConvert"},
    {Op::GATHER, "Gather"},
    {Op::GATHER_ND, "GatherNd"},
    {Op::SCATTER_ND, "ScatterND"},
    {Op::ONE_HOT, "OneHot"},
    {Op::RESIZE_BILINEAR, "Resize BILINEAR"},
    {Op::RESIZE_NEAREST_NEIGHBOR, "Resize NEAREST_NEIGHBOR"},
    {Op::SPACE_TO_DEPTH, "SpaceToDepth"},
    {Op::DEPTH_TO_SPACE, "DepthToSpace"},
    {Op::SPACE_TO_BATCH_ND, "Space2Batch"},
    {Op::BATCH_TO_SPACE_ND, "Batch2Space"},
    {Op::L2_NORMALIZATION, "L2Normalization"},
    {Op::LOCAL_RESPONSE_NORMALIZATION, "LocalResponseNormalization"},
    {Op::SHAPE, "Shape"},
    {Op::UNIDIRECTIONAL_SEQUENCE_LSTM, "UnidirectionalSequenceLstm"},
});

std::string vx_name(Op op) {
  const auto* found = std::ranges::find(vx_operations, op, &VxOperation::op);
  return found != vx_operations.end() ? std::string(found->name) : cat(op);
}

std::string vx_reversed(const std::vector<int64_t>& values) { return braced({values.rbegin(), values.rend()}); }

int vx_axis(const Tensor* tensor, int64_t axis) { return tensor->rank() - 1 - tensor->shape().axis(axis); }

std::string vx_window(const ops::Window& window) {
  const auto& [rows, columns] = window;
  return cat(" pad=", braced({columns.pad_before, columns.pad_after, rows.pad_before, rows.pad_after}),
             " ksize=", braced({columns.size, rows.size}), " stride=", braced({columns.stride, rows.stride}));
}

// A PAD that is left before a pooling stays an operation of its own, since its zeros count as data.
std::string vx_padding_class(const Node& node, const ops::Window& window) {
  if (window.is_padded()) return "SAME";
  const Node* pad = node.input()->producer();
  if (pad == nullptr || pad->op != Op::PAD) return "VALID";
  const std::vector<int64_t> amounts = constant_values(*pad, In::paddings);
  if (amounts.size() != 8) return "VALID";
  const std::vector<int64_t> margins{amounts[4], amounts[5], amounts[2], amounts[3]};
  return std::ranges::max(margins) == 0 ? "VALID" : cat("explicit (VALID after Pad ", braced(margins), ")");
}

std::string vx_pool(const Node& node) {
  const ops::Window window = window_of(node);
  return cat(node.op == Op::MAX_POOL_2D ? "Pool2d MAX" : "Pool2d AVG_ANDROID", vx_window(window),
             " padding=", vx_padding_class(node, window));
}

std::string vx_convolution(const Node& node) {
  const Shape& input = node.input()->shape();
  const Shape& filter = node.input(In::weights)->shape();
  const ops::Window window = window_of(node);
  const std::string geometry =
      cat(vx_window(window), " dilation=", braced({window.columns.dilation, window.rows.dilation}));
  if (node.op == Op::DEPTHWISE_CONV_2D) return cat("Conv2d", geometry, " multiplier=", filter[3] / input[3]);
  return input[3] == filter[3] ? cat("Conv2d", geometry)
                               : cat("GroupedConv2d", geometry, " groups=", input[3] / filter[3]);
}

std::string vx_operation(const Node& node) {
  switch (node.op) {
    case Op::MAX_POOL_2D:
    case Op::AVERAGE_POOL_2D:
      return vx_pool(node);
    case Op::CONV_2D:
    case Op::DEPTHWISE_CONV_2D:
      return vx_convolution(node);
    case Op::ARG_MAX:
    case Op::ARG_MIN:
      return cat(vx_name(node.op), " axis=", vx_axis(node.input(), node.input(In::axes)->value().integer()), " int32");
    case Op::SPLIT:
    case Op::SPLIT_V:
      return cat("Split axis=", vx_axis(node.input(In::data), node.input(In::axes)->value().integer()),
                 " slices=", braced(split_sizes(node)));
    case Op::CONCATENATION:
    case Op::PACK:
      return cat(vx_name(node.op), " axis=", vx_axis(node.output(), node.options[opt::axis]),
                 " inputs=", node.inputs().size());
    case Op::UNPACK:
    case Op::GATHER:
      return cat(vx_name(node.op), " axis=", vx_axis(node.input(), node.options[opt::axis]));
    case Op::RESHAPE:
    case Op::EXPAND_DIMS:
    case Op::SLICE:
    case Op::STRIDED_SLICE:
    case Op::RESIZE_BILINEAR:
    case Op::RESIZE_NEAREST_NEIGHBOR:
      return cat(vx_name(node.op), " size=", vx_reversed(node.output()->shape()));
    default:
      return vx_name(node.op);
  }
}

}  // namespace

// The delegate makes an operation of its own of each fused activation.
std::string tim_vx_call(const Node& node) {
  std::string call = vx_operation(node);
  if (node.op == Op::UNIDIRECTIONAL_SEQUENCE_LSTM) return call;
  switch (node.options.activation()) {
    case Activation::RELU:
      return call + ", Relu";
    case Activation::RELU6:
      return call + ", Relu6";
    case Activation::RELU_N1_TO_1:
      return call + ", Relu1";
    case Activation::TANH:
      return call + ", Tanh";
    default:
      return call;
  }
}

}  // namespace opfit::targets

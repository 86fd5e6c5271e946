#include "targets/mlu/mlu.hpp"
#include "targets/rules.hpp"

namespace opfit::targets::cnml {
namespace {

int axis_of(const Node& node) { return node.input(In::data)->shape().axis(node.input(In::axes)->value().integer()); }

std::string convolution_call(const Node& node) {
  const Shape& filter = node.input(In::weights)->shape();
  const Dim channels = node.input()->shape()[3];
  const auto [rows, columns] = window_of(node);
  const bool is_depthwise = node.op == Op::DEPTHWISE_CONV_2D;
  const Dim groups = is_depthwise ? channels : channels / filter[3];
  std::string name = groups == 1 ? "Conv" : cat("ConvGroup groups=", groups);
  if (is_depthwise && filter[3] == channels && rows.dilation == 1 && columns.dilation == 1) name = "ConvDepthwise";
  // CNML takes the sum of the paddings on both sides.
  return cat(name, " kernel=", braced({rows.size, columns.size}), " stride=", braced({rows.stride, columns.stride}),
             " dilation=", braced({rows.dilation, columns.dilation}),
             " pad=", braced({2 * rows.pad_before, 2 * columns.pad_before}));
}

std::string pool_call(const Node& node) {
  const auto [rows, columns] = window_of(node);
  return cat("Pool ", node.op == Op::MAX_POOL_2D ? "MAX" : "AVG", " KVALID kernel=", braced({rows.size, columns.size}),
             " stride=", braced({rows.stride, columns.stride}),
             " pad=", braced({rows.pad_before, rows.pad_after, columns.pad_before, columns.pad_after}));
}

// Memory is NHWC. A lower rank keeps its first axis as N and its last as C, and is filled up with ones in between.
std::string argmax_call(const Node& node) {
  const int axis = axis_of(node);
  const bool is_channel = axis > 0 && axis == node.input()->rank() - 1;
  const bool casts = node.input()->dtype() == DType::FLOAT16 && !is_channel;
  return cat(casts ? "Cast float16->float32, " : "",
             "Argmax dim=", std::string_view("NHWC").substr(is_channel ? 3 : axis, 1), " keepdims int32");
}

std::string arithmetic_call(const Node& node) {
  const bool adds = node.op == Op::ADD;
  const Tensor& second = *node.input(In::rhs);
  if (second.is_constant() && second.shape().elements() == 1)
    return cat("Scale ", adds ? "offset=" : "factor=", static_cast<float>(second.value().real()));
  if (second.is_constant() && second.shape().elements() == second.shape().back())
    return cat("BatchNorm ", adds ? "offsets=" : "factors=", second.shape().back());
  return adds ? "BroadcastAdd" : "BroadcastMult";
}

}  // namespace

std::string backend_call(const Node& node) {
  using enum fb::BuiltinOperator;
  const Shape& result = node.output()->shape();
  switch (node.op) {
    case CONV_2D:
    case DEPTHWISE_CONV_2D:
      return convolution_call(node);
    case FULLY_CONNECTED:
      return cat("Mlp weights=", braced(node.input(In::weights)->shape()));
    case MAX_POOL_2D:
    case AVERAGE_POOL_2D:
      return pool_call(node);
    case ARG_MAX:
      return argmax_call(node);
    case SPLIT:
    case SPLIT_V:
      return cat("NdSplit axis=", axis_of(node), " sizes=", braced(split_sizes(node)));
    case CONCATENATION:
      return cat("NdConcat axis=", result.axis(node.options[opt::axis]), " inputs=", node.inputs().size());
    case SLICE:
    case STRIDED_SLICE:
      return cat("NdStridedSlice shape=", braced(result));
    case ADD:
    case MUL:
      return arithmetic_call(node);
    case RELU:
    case RELU6:
      return cat("Active ", node.op);
    case LOGISTIC:
      return "Active SIGMOID";
    case LEAKY_RELU:
      return cat("Prelu slope=", node.options[opt::alpha]);
    case SOFTMAX:
      return cat("NdSoftmax axis=", result.rank() - 1);
    case TRANSPOSE:
      return cat("NdTransposePro order=", braced(node.input(In::permutation)->value().integers()));
    case RESIZE_NEAREST_NEIGHBOR:
      return cat("NearestNeighbor size=", braced({result[1], result[2]}),
                 node.options[opt::align_corners] ? " align_corners" : "");
    default:
      return cat("Reshape shape=", braced(result));
  }
}

Finding note(const Node& node) {
  if (node.op == Op::RESHAPE && (node.input()->rank() > highest_rank || node.output()->rank() > highest_rank))
    return "ranks above 4 are unconfirmed on the device, so bind this input or output under its merged shape";
  if (node.op == Op::ARG_MAX) return "which of several equal maxima the device picks is not known";
  if (node.op != Op::CONV_2D && node.op != Op::DEPTHWISE_CONV_2D && node.op != Op::FULLY_CONNECTED) return std::nullopt;
  return "the device needs scales for the input and the weights, which a float model lacks";
}

}  // namespace opfit::targets::cnml

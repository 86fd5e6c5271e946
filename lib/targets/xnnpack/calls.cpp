#include "ops/activation.hpp"
#include "targets/xnnpack/xnnpack.hpp"

// The calls are named as in XNNPACK's subgraph interface, without "xnn_define_".
namespace opfit::targets {
namespace {

std::string xnn_operator_name(const Node& node) {
  switch (node.op) {
    case Op::SUB:
      return "subtract";
    case Op::MUL:
      return "multiply";
    case Op::DIV:
      return "divide";
    case Op::NEG:
      return "negate";
    case Op::CEIL:
      return "ceiling";
    case Op::ROUND:
      return "bankers_rounding";
    case Op::SQRT:
      return "square_root";
    case Op::RSQRT:
      return "reciprocal_square_root";
    case Op::SIN:
      return "sine";
    case Op::COS:
      return "cosine";
    case Op::LOGISTIC:
      return "sigmoid";
    case Op::HARD_SWISH:
      return "hardswish";
    case Op::GELU:
      return node.options[opt::approximate] ? "approxgelu" : "gelu";
    case Op::QUANTIZE:
    case Op::DEQUANTIZE:
      return "convert";
    case Op::REDUCE_MAX:
      return "max";
    case Op::REDUCE_MIN:
      return "min";
    default:
      return lower_case(node.op_name());
  }
}

std::string xnn_range(Activation activation) {
  if (activation == Activation::NONE) return "";
  const auto [low, high] = ops::float_bounds(activation);
  return activation == Activation::RELU ? " min=0" : cat(" min=", low, " max=", high);
}

std::string xnn_list(const Node& node, In name) { return cat(Shape(node.input(name)->value().integers())); }

std::string xnn_window(const Node& node) {
  const auto [rows, columns] = window_of(node);
  std::string text =
      cat(" padding={", rows.pad_before, ",", columns.pad_after, ",", rows.pad_after, ",", columns.pad_before,
          "} size=", rows.size, "x", columns.size, " stride=", rows.stride, "x", columns.stride);
  if (rows.dilation > 1 || columns.dilation > 1) text += cat(" dilation=", rows.dilation, "x", columns.dilation);
  return text;
}

std::string xnn_call_without_range(const Node& node) {
  const Options& options = node.options;
  const Shape& input = node.input(In::data)->shape();
  const Shape& output = node.output()->shape();
  switch (node.op) {
    case Op::CONV_2D:
      return cat("convolution_2d", xnn_window(node), " groups=", input[3] / node.input(In::weights)->shape()[3]);
    case Op::DEPTHWISE_CONV_2D:
      return cat("depthwise_convolution_2d", xnn_window(node), " depth_multiplier=", options[opt::depth_multiplier]);
    case Op::TRANSPOSE_CONV:
      return "deconvolution_2d" + xnn_window(node);
    case Op::FULLY_CONNECTED:
      return "fully_connected";
    case Op::BATCH_MATMUL:
      return cat("batch_matrix_multiply", options[opt::adj_x] ? " transpose_a" : "",
                 options[opt::adj_y] ? " transpose_b" : "");
    case Op::MAX_POOL_2D:
      return "max_pooling_2d" + xnn_window(node);
    case Op::AVERAGE_POOL_2D:
      return "average_pooling_2d" + xnn_window(node);
    case Op::MEAN:
    case Op::SUM:
    case Op::REDUCE_MAX:
    case Op::REDUCE_MIN:
      return cat("static_reduce ", xnn_operator_name(node), " axes=", xnn_list(node, In::axes),
                 options[opt::keep_dims] ? " keep_dims" : "");
    case Op::SOFTMAX:
      return "softmax";
    case Op::RESIZE_BILINEAR:
      return cat("static_resize_bilinear_2d size=", output[1], "x", output[2],
                 options[opt::align_corners]        ? " align_corners"
                 : options[opt::half_pixel_centers] ? ""
                                                    : " tensorflow_legacy_mode");
    case Op::SPLIT:
      return cat("even_split", node.outputs().size(), " axis=", input.axis(node.input(In::axes)->value().integer()));
    case Op::CONCATENATION:
      return cat("concatenate", node.inputs().size(), " axis=", input.axis(options[opt::axis]));
    case Op::SLICE:
      return cat("static_slice offsets=", xnn_list(node, In::begin), " sizes=", output);
    case Op::STRIDED_SLICE: {
      Shape offsets(node.input(In::begin)->value().integers());
      for (int axis = 0; axis < offsets.rank(); ++axis)
        if ((options[opt::begin_mask] >> axis & 1) != 0)
          offsets[axis] = 0;
        else if (offsets[axis] < 0)
          offsets[axis] += input[axis];
      return cat("static_slice offsets=", offsets, " sizes=", output);
    }
    case Op::RESHAPE:
      return cat("static_reshape shape=", output);
    case Op::TRANSPOSE:
      return "static_transpose perm=" + xnn_list(node, In::permutation);
    case Op::PAD:
      return "static_constant_pad paddings=" + xnn_list(node, In::paddings);
    case Op::DEPTH_TO_SPACE:
    case Op::SPACE_TO_DEPTH:
      return cat(xnn_operator_name(node), "_2d block_size=", options[opt::block_size]);
    case Op::RELU:
      return "unary clamp" + xnn_range(Activation::RELU);
    case Op::RELU6:
      return "unary clamp" + xnn_range(Activation::RELU6);
    case Op::RELU_N1_TO_1:
      return "unary clamp" + xnn_range(Activation::RELU_N1_TO_1);
    case Op::LEAKY_RELU:
      return cat("unary leaky_relu negative_slope=", options[opt::alpha]);
    default:
      return cat(node.inputs().size() == 2 ? "binary " : "unary ", xnn_operator_name(node));
  }
}

}  // namespace

std::string xnnpack_call(const Node& node) {
  return xnn_call_without_range(node) + xnn_range(node.options.activation());
}

}  // namespace opfit::targets

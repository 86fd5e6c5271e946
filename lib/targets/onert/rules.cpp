#include "targets/rules.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/operators.hpp"
#include "targets/onert/onert.hpp"

namespace opfit::targets::nnfw {
namespace {

using enum fb::BuiltinOperator;

Finding narrow_or_wide_parameter(const Node& node) {
  const Tensor* given = node.input(1);  // each of these operators has its own name for it
  const bool takes_int64 = node.op == GATHER;
  return finding_when(given->dtype() != DType::INT32 && !(takes_int64 && given->dtype() == DType::INT64),
                      in_quotes(given->name), " is ", given->dtype());
}

Finding missing_options(const Node& node) { return finding_when(node.options.table() == nullptr, "it has none"); }

Finding missing_bias(const Node& node) {
  if (node.inputs().size() < 3) return "it has no bias input";
  const Tensor* bias = node.optional_input(In::bias);
  if (bias == nullptr) return finding_when(node.op != FULLY_CONNECTED, "the bias is omitted");
  return finding_when(bias->rank() != 1, "the bias has shape ", bias->shape());
}

Finding several_groups(const Node& node) {
  const Dim groups = node.input()->shape()[3] / std::max<Dim>(node.input(In::weights)->shape()[3], 1);
  return finding_when(groups != 1, "it has ", groups);
}

Finding computed_int8_filter(const Node& node) {
  return finding_when(node.input()->dtype() == DType::INT8 && !node.input(In::weights)->is_constant(),
                      "it is computed");
}

Finding odd_fully_connected(const Node& node) {
  if (node.options[opt::weights_format] != fb::FullyConnectedOptionsWeightsFormat::DEFAULT)
    return "the weights are shuffled";
  return finding_when(node.input()->rank() < 2 || node.output()->rank() != 2, "the input is ", node.input()->shape(),
                      " and the result ", node.output()->shape());
}

Finding condition_on_rows(const Node& node) {
  return finding_when(
      node.input(In::condition)->rank() > 0 && node.input(In::condition)->rank() != node.input(In::data)->rank(),
      "it has shape ", node.input()->shape());
}

Finding odd_reduction(const Node& node) {
  const Tensor* axes = node.input(In::axes);
  if (node.input()->rank() == 0) return "the input is a scalar";
  if (axes->rank() > 1 || axes->shape().elements() == 0) return cat("the axes have shape ", axes->shape());
  const Shape& from = node.input()->shape();
  const Shape& to = node.output()->shape();
  const bool is_refused = from.rank() == 4 && ((to.rank() == 2 && to != Shape{from[0], from[3]}) ||
                                               (to.rank() == 3 && to != from.without(3)));
  return finding_when(is_refused, "it reduces ", from, " to ", to);
}

Finding odd_reshape(const Node& node) {
  const Tensor* shape = node.optional_input(In::shape);
  if (shape == nullptr) return "it has no such input";
  return finding_when(shape->dtype() != DType::INT32 || shape->rank() != 1 || shape->shape()[0] == 0, "it is ",
                      shape->type);
}

// The loader fails on these even if no operator uses them.
Finding unused_tensor_of_unknown_type(const Model& model) {
  for (const Graph& graph : model.subgraphs)
    for (const Tensor& tensor : graph.tensors())
      if (!tensor.is_retired() && tensor.uses().empty() && tensor.producer() == nullptr && !knows_type(tensor.dtype()))
        return cat(in_quotes(tensor.name), " is ", tensor.dtype());
  return std::nullopt;
}

Finding too_many_bytes(const Model& model) {
  constexpr size_t limit = size_t{2000} << 20;
  std::unordered_set<const std::byte*> seen;
  size_t bytes = 0;
  for (const Graph& graph : model.subgraphs)
    for (const Tensor& tensor : graph.tensors())
      if (!tensor.is_retired() && tensor.data.size() > 1024 && seen.insert(tensor.data.data()).second)
        bytes += tensor.data.size();
  return finding_when(bytes > limit, "they take ", bytes >> 20, " MiB");
}

}  // namespace

std::vector<Rule> parameter_rules() {
  const std::vector<Op> reductions{MEAN, SUM, REDUCE_MAX, REDUCE_PROD, REDUCE_ANY, REDUCE_ALL};
  return {
      rule("int32-parameters", {PAD, PADV2, ARG_MAX, ARG_MIN, GATHER, BROADCAST_TO, TILE, STRIDED_SLICE, REVERSE_V2},
           "axes, sizes and bounds must be int32, and indices int32 or int64", narrow_or_wide_parameter),
      rule("options-table", {ADD,     SUB,  MUL,        DIV,        CONCATENATION, FULLY_CONNECTED, BATCH_MATMUL,
                             GATHER,  GELU, LEAKY_RELU, SOFTMAX,    SQUEEZE,       STRIDED_SLICE,   RESIZE_BILINEAR,
                             ONE_HOT, MEAN, SUM,        REDUCE_MAX, REDUCE_PROD,   REDUCE_ANY,      REDUCE_ALL},
           "the operator must have an options table", missing_options),
      rule("bias", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED},
           "there must be a bias vector; FULLY_CONNECTED may omit it as input -1", missing_bias),
      rule("one-group", {CONV_2D}, "there must be one group", several_groups),
      rule("constant-filter", {CONV_2D}, "an int8 filter must be constant", computed_int8_filter),
      rule("matrix-input", {FULLY_CONNECTED},
           "the input must have rank 2 or more, the result rank 2, and the weights must not be shuffled",
           odd_fully_connected),
      rule("computed-left", {BATCH_MATMUL}, "the left operand must not be constant",
           [](const Node& node) {
             return finding_when(node.input()->is_constant(), in_quotes(node.input()->name), " is");
           }),
      rule("condition-shape", {SELECT}, "the condition must be a scalar or have the rank of the values",
           condition_on_rows),
      rule("one-hot-indices", {ONE_HOT}, "the indices must be int32",
           [](const Node& node) {
             return finding_when(node.input()->dtype() != DType::INT32, "they are ", node.input()->dtype());
           }),
      rule("reduced-axes", reductions,
           "there must be an axis; at rank 4 without keep_dims, the result must be [N,C], [N,H,W] or of rank 1 or 0",
           odd_reduction),
      rule("shape-input", {RESHAPE}, "the new shape must be an input: an int32 vector that is not empty", odd_reshape),
      rule("one-axis", {REVERSE_V2}, "there must be one axis",
           [](const Node& node) {
             return finding_when(node.input(In::axes)->shape().elements() != 1, "it has ",
                                 node.input(In::axes)->shape().elements());
           }),
      rule("shared-input", {IF, WHILE},
           "no other kind of operator may read an input, unless it is an input of the graph",
           shared_control_flow_input),
  };
}

std::vector<ModelRule> model_rules() {
  return {no_read_output(),
          {.id = "empty-loop", .must = "a loop's body must run at least once", .violation = loop_that_never_runs},
          {.id = "unused-tensor-type",
           .must = "unused tensors too must be float32, uint8, int8, int32, int64 or bool",
           .violation = unused_tensor_of_unknown_type},
          // A larger file stores its constants by offset, which onert's loader does not read.
          {.id = "file-size", .must = "the constants must take at most 2,000 MiB", .violation = too_many_bytes}};
}

}  // namespace opfit::targets::nnfw

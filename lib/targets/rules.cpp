#include "targets/rules.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "transforms/workarounds/read_outputs.hpp"

namespace opfit::targets {
namespace {

Rule on_every_operand(std::string id, std::string must, std::function<Finding(const Tensor&)> inspect,
                      bool advises_input_shape = false) {
  return {.id = std::move(id),
          .must = std::move(must),
          .remedy = advises_input_shape ? "fix the inputs' shapes with --input-shape" : "",
          .remedy_flag = "input-shape",
          .violation = [inspect = std::move(inspect)](const Node& node) { return find_in_operands(node, inspect); }};
}

Rule static_shapes() {
  const auto inspect = [](const Tensor& tensor) -> Finding {
    if (has_known_shape(tensor)) return std::nullopt;
    return tensor.rank() == 0 ? "has no known shape" : cat("has shape ", open_shape(&tensor));
  };
  return on_every_operand("static-shape", "shapes must be static", inspect, true);
}

Rule no_empty_tensors() {
  return on_every_operand("not-empty", "no dimension may be 0", [](const Tensor& tensor) -> Finding {
    if (std::ranges::count(tensor.shape(), 0) == 0) return std::nullopt;
    return cat("has shape ", tensor.shape());
  });
}

Finding stale_depth_multiplier(const Node& node) {
  const int64_t stated = node.options[opt::depth_multiplier];
  return checked_mul(stated, node.input()->shape()[3]) == node.input(1)->shape()[3] ? Finding() : cat("it is ", stated);
}

Finding masked_strided_slice(const Node& node) {
  for (const auto mask : {opt::ellipsis_mask, opt::new_axis_mask})
    if (node.options[mask] != 0) return cat(mask.name, " is set");
  if (node.options[opt::offset]) return "offset is set";
  const Dim bounds = node.input(1)->shape().elements();
  return finding_when(bounds != node.input()->rank(), "it has ", bounds, " for rank ", node.input()->rank());
}

Finding lstm_with_extras(const Node& node) {
  if (node.inputs().size() != 24) return cat("it has ", node.inputs().size(), " inputs");
  for (size_t i = 0; i < 24; ++i) {
    const bool is_basic = i < 9 || (i >= 12 && i < 16) || i == 18 || i == 19;
    if ((node.optional_input(i) != nullptr) != is_basic) return cat(is_basic ? "it lacks input " : "it has input ", i);
  }
  if (node.options[opt::diagonal_recurrent_tensors]) return "its recurrent weights are diagonal";
  return finding_when(node.options.activation() != Activation::TANH, "its activation is ",
                      fb::EnumNameActivationFunctionType(node.options.activation()));
}

Finding uncomputed_output(const Model& model) {
  const Graph& graph = model.subgraphs.front();
  std::vector<bool> is_listed(graph.tensors().size());
  for (const Tensor* output : graph.outputs()) {
    if (output->producer() == nullptr) return cat(in_quotes(output->name), " is an input or a constant");
    if (is_listed[output->id()]) return cat(in_quotes(output->name), " is listed twice");
    is_listed[output->id()] = true;
  }
  return std::nullopt;
}

Finding read_output(const Model& model) {
  for (const Graph& graph : model.subgraphs)
    for (const Tensor* output : graph.outputs())
      if (transforms::is_read_output(*output))
        return cat(output->uses().front().node->label(), " reads ", in_quotes(output->name));
  return std::nullopt;
}

}  // namespace

const ops::Definition& definition_of(const Operation& operation) {
  static const ops::Definition unknown;
  const ops::Definition* definition = ops::find_definition(operation);
  return definition != nullptr ? *definition : unknown;
}

Tensor* data_of(const Node& node) { return node.input(definition_of(node).data_operand); }

Finding find_in_operands(const Node& node, const std::function<Finding(const Tensor&)>& inspect) {
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *side)
      if (const Finding found = tensor != nullptr ? inspect(*tensor) : std::nullopt)
        return cat(in_quotes(tensor->name), " ", *found);
  return std::nullopt;
}

Finding encoded_data(const Tensor& tensor) {
  if (!tensor.annotations || !tensor.annotations->encodes_data()) return std::nullopt;
  const Annotations& annotations = *tensor.annotations;
  if (annotations.sparsity) return "is sparse";
  if (annotations.external_buffer != 0) return "is stored in another file";
  if (annotations.compression != 0) return "is compressed";
  const bool is_blockwise = std::holds_alternative<BlockQuantization>(annotations.quantization_details);
  return is_blockwise ? cat("has blockwise ", tensor.dtype(), " weights") : "has custom quantisation";
}

Rule dynamic_batch_only() {
  const auto inspect = [](const Tensor& tensor) -> Finding {
    if (!has_known_rank(tensor)) return "has no known shape";
    if (tensor.is_static()) return std::nullopt;
    // Inside the graph the batch can be any one axis.
    const int allowed = !tensor.is_input() || tensor.is_dynamic(0) ? 1 : 0;
    return finding_when(std::ranges::count(open_shape(&tensor), dynamic_dim) > allowed, "has shape ",
                        open_shape(&tensor));
  };
  return on_every_operand("static-shape", "only the batch may be dynamic", inspect, true);
}

Rule rank_at_most(int limit) {
  return on_every_operand("rank", cat("the rank must be at most ", limit), [limit](const Tensor& tensor) -> Finding {
    if (tensor.rank() <= limit) return std::nullopt;
    return cat("has rank ", tensor.rank());
  });
}

bool is_plain_slice(const Node& node) {
  if (masked_strided_slice(node) || node.options[opt::shrink_axis_mask] != 0) return false;
  if (!std::ranges::all_of(std::span(node.inputs()).subspan(1), &Tensor::is_plain_constant)) return false;
  const std::vector<int64_t> begins = node.input(1)->value().integers(), ends = node.input(2)->value().integers();
  const std::vector<int64_t> strides = node.input(3)->value().integers();
  for (int axis = 0; axis < node.input()->rank(); ++axis)
    if (strides[axis] < 1 || begins[axis] < 0 || ends[axis] < 0 || ends[axis] > node.input()->shape()[axis])
      return false;
  return true;
}

ModelRule computed_outputs() {
  return {.id = "computed-output",
          .must = "an operator must compute each output, and no output may be listed twice",
          .violation = uncomputed_output};
}

ModelRule no_read_output() {
  return {.id = "read-output", .must = "no operator may read an output", .violation = read_output};
}

std::vector<Rule> common_rules() {
  return {static_shapes(),
          no_empty_tensors(),
          on_every_operand(
              "dense", "tensors must be dense, stored in the file, and quantised per tensor or per channel if at all",
              encoded_data),
          {.id = "depth-multiplier",
           .ops = {Op::DEPTHWISE_CONV_2D},
           .must = "depth_multiplier must be the output channels over the input channels",
           .violation = stale_depth_multiplier},
          {.id = "slice-masks",
           .ops = {Op::STRIDED_SLICE},
           .must = "there must be bounds for each axis, and no ellipsis, new axis or offset",
           .violation = masked_strided_slice},
          {.id = "plain-lstm",
           .ops = {Op::UNIDIRECTIONAL_SEQUENCE_LSTM},
           .must = "it must have four gates and TANH, and no peephole, projection or normalisation",
           .violation = lstm_with_extras}};
}

}  // namespace opfit::targets

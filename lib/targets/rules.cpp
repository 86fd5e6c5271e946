#include "targets/rules.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "transforms/metadata/kernel_gaps.hpp"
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
  return checked_mul(stated, node.input()->shape()[3]) == node.input(In::weights)->shape()[3] ? Finding()
                                                                                              : cat("it is ", stated);
}

Finding masked_strided_slice(const Node& node) {
  for (const auto mask : {opt::ellipsis_mask, opt::new_axis_mask})
    if (node.options[mask] != 0) return cat(mask.name, " is set");
  if (node.options[opt::offset]) return "offset is set";
  const Dim bounds = node.input(In::begin)->shape().elements();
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

Rule rule(std::string id, std::vector<Op> ops, std::string must, Check violation) {
  return rule(std::move(id), std::move(ops), FailureMode::none, std::move(must), std::move(violation));
}

Rule rule(std::string id, std::vector<Op> ops, FailureMode failure, std::string must, Check violation) {
  return {.id = std::move(id),
          .ops = std::move(ops),
          .must = std::move(must),
          .failure = failure,
          .violation = std::move(violation)};
}

Finding find_in(const Tensors& tensors, const std::function<Finding(const Tensor&)>& inspect) {
  for (const Tensor* tensor : tensors)
    if (const Finding found = tensor != nullptr ? inspect(*tensor) : std::nullopt)
      return cat(in_quotes(tensor->name), " ", *found);
  return std::nullopt;
}

Finding find_in_operands(const Node& node, const std::function<Finding(const Tensor&)>& inspect) {
  const Finding found = find_in(node.inputs(), inspect);
  return found ? found : find_in(node.outputs(), inspect);
}

Tensors parameters_of(const Node& node) {
  Tensors parameters;
  for (const size_t position : ops::parameter_positions(node)) parameters.push_back(node.optional_input(position));
  return parameters;
}

Tensors data_operands(const Node& node) {
  Tensors tensors = ops::value_inputs(node);
  tensors.insert(tensors.end(), node.outputs().begin(), node.outputs().end());
  return tensors;
}

const Tensor* weights_of(const Node& node) { return node.input(node.find_position(In::rhs) ? In::rhs : In::weights); }

ops::Window window_of(const Node& node) {
  if (!node.find_position(In::weights)) return ops::Window::of_pool(node.input()->shape(), node.options);
  const Shape& filter = node.input(In::weights)->shape();
  const Tensor* image = node.op == Op::TRANSPOSE_CONV ? node.output() : node.input();
  return ops::Window::of(image->shape(), node.options, filter[1], filter[2]);
}

std::vector<int64_t> constant_values(const Node& node, In name) {
  const Tensor* tensor = node.input(name);
  return tensor->is_plain_constant() ? tensor->value().integers() : std::vector<int64_t>();
}

std::vector<int> constant_axes(const Node& node) {
  std::vector<int> axes;
  for (const int64_t axis : constant_values(node, In::axes)) axes.push_back(node.input(In::data)->shape().axis(axis));
  return axes;
}

Shape split_sizes(const Node& node) {
  const int axis = node.input(In::data)->shape().axis(node.input(In::axes)->value().integer());
  Shape sizes;
  for (const Tensor* part : node.outputs()) sizes.push_back(part->shape()[axis]);
  return sizes;
}

std::string braced(const std::vector<int64_t>& values) { return cat("{", join(values, ","), "}"); }

Finding unused_output(const Node& node) {
  return find_in(node.outputs(), [](const Tensor& output) { return finding_when(!output.is_used(), "is not"); });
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

Rule litert_kernel_rule() {
  const auto missing_kernel = [](const Node& node) -> Finding {
    if (node.origin.rewrite.empty() || node.inputs().empty()) return std::nullopt;
    return finding_when(transforms::no_release_has_types_of(node) || !ops::missing_support(node).empty(), "it is on ",
                        node.input(In::data)->dtype());
  };
  return rule("litert-kernel", {}, "an operator that a rewrite makes must have a kernel for its types in LiteRT",
              missing_kernel);
}

bool is_plain_slice(const Node& node) {
  if (masked_strided_slice(node) || node.options[opt::shrink_axis_mask] != 0) return false;
  if (!std::ranges::all_of(std::span(node.inputs()).subspan(1), &Tensor::is_plain_constant)) return false;
  const std::vector<int64_t> begins = node.input(In::begin)->value().integers(),
                             ends = node.input(In::end)->value().integers();
  const std::vector<int64_t> strides = node.input(In::strides)->value().integers();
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
          rule("depth-multiplier", {Op::DEPTHWISE_CONV_2D},
               "depth_multiplier must be the output channels over the input channels", stale_depth_multiplier),
          rule("slice-masks", {Op::STRIDED_SLICE},
               "there must be bounds for each axis, and no ellipsis, new axis or offset", masked_strided_slice),
          rule("plain-lstm", {Op::UNIDIRECTIONAL_SEQUENCE_LSTM},
               "it must have four gates and TANH, and no peephole, projection or normalisation", lstm_with_extras)};
}

}  // namespace opfit::targets

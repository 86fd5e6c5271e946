#include "ops/inference.hpp"

#include <algorithm>

#include "ir/invariants.hpp"
#include "ops/operators.hpp"

namespace opfit::ops {
namespace {

// A size that follows a dynamic one is dynamic, and has its name if it is equal to it.
DimName name_for(const std::vector<AxisSource>& sources, const Node& node, size_t output) {
  DimName name;
  for (const AxisSource& source : sources) {
    const Tensor& input = *node.input(source.input);
    if (source.only_output.value_or(output) != output) continue;
    if (!input.is_dynamic(source.axis)) {
      if (source.keeps_size() && (source.link != Link::broadcast || input.shape()[source.axis] != 1)) return nullptr;
    } else if (const DimName& own = input.dim_names[source.axis];
               !source.keeps_size() || (source.link == Link::broadcast && name != nullptr && name != own)) {
      name = new_dim_name();
    } else if (name == nullptr) {
      name = own;
    }
  }
  return name;
}

}  // namespace

void check_node(const Node& node) {
  const Definition* definition = find_definition(node);
  if (definition == nullptr || node.is_checked) return;
  check_operands(node, *definition);
  require(!has_quant_spec(node), "it has a quant_spec, whose arithmetic opfit does not know");
  if (has_known_input_shapes(node)) infer_shapes(node);
  node.is_checked = true;
}

std::optional<std::vector<InferredShape>> infer_named_shapes(const Node& node) {
  const bool is_static =
      std::ranges::all_of(node.inputs(), [](const Tensor* input) { return input == nullptr || input->is_static(); });
  AxisMap axes;
  std::optional<Shapes> shapes = infer_shapes(node, is_static ? nullptr : &axes);
  if (!shapes) return std::nullopt;
  std::vector<InferredShape> inferred;
  for (Shape& shape : *shapes) {
    const bool is_exact = is_static || axes.size() == shape.size();
    DimNames names;
    for (size_t axis = 0; !is_static && axis < shape.size(); ++axis)
      names.push_back(is_exact ? name_for(axes[axis], node, inferred.size()) : new_dim_name());
    if (std::ranges::count(names, DimName()) == std::ssize(names)) names.clear();
    inferred.push_back({std::move(shape), std::move(names), is_exact});
  }
  return inferred;
}

bool infer_outputs(const Node& node) {
  node.is_checked = false;
  auto inferred = infer_named_shapes(node);
  if (!inferred) return false;
  for (size_t i = 0; i < inferred->size(); ++i) node.output(i)->quant().require_fit((*inferred)[i].shape);
  for (size_t i = 0; i < inferred->size(); ++i) {
    Tensor& output = *node.output(i);
    output.type.shape = std::move((*inferred)[i].shape);
    output.dim_names = std::move((*inferred)[i].dim_names);
    output.has_rank = output.has_rank || output.rank() == 0;
  }
  node.is_checked = !has_quant_spec(node);
  return true;
}

bool InferredShape::contradicts(const Tensor& tensor) const {
  if (!has_known_rank(tensor)) return false;
  if (tensor.rank() != shape.rank()) return true;
  for (int axis = 0; axis < shape.rank(); ++axis)
    if (!tensor.is_dynamic(axis) &&
        (tensor.shape()[axis] != shape[axis] || (is_exact && !dim_names.empty() && dim_names[axis] != nullptr)))
      return true;
  return false;
}

void verify(const Model& model) {
  check_invariants(model);
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) {
      // A node of the file passes through as it is, valid or not.
      if (node.origin.rewrite.empty() || !has_known_input_shapes(node)) continue;
      within([&] { return cat(node.label(), " from ", node.origin.rewrite); },
             [&] {
               const auto inferred = infer_named_shapes(node);
               for (size_t i = 0; inferred && i < inferred->size(); ++i)
                 if (const Tensor& output = *node.output(i); (*inferred)[i].contradicts(output))
                   fail("its output is ", output.type, ", but its inputs give shape ", (*inferred)[i].shape);
               for (const Tensor* input : node.inputs()) {
                 if (input == nullptr) continue;
                 input->quant().require_fit(input->shape());
                 if (input->is_plain_constant() && bit_width(input->dtype()) > 0)
                   require(input->data.size() >= input->type.byte_size(), in_quotes(input->name), " has too few bytes");
               }
             });
    }
}

}  // namespace opfit::ops

#include "transforms/interface/channels_last.hpp"

#include <algorithm>
#include <set>

#include "ir/copy.hpp"
#include "ir/entry_point.hpp"
#include "ir/retype.hpp"
#include "ops/channels_first.hpp"
#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

using AxisOrder = std::array<int32_t, 4>;
constexpr AxisOrder same_order{0, 1, 2, 3}, nchw_to_nhwc{0, 2, 3, 1}, nhwc_to_nchw{0, 3, 1, 2};

const Pattern channels_last_port{.name = "channels-last", .summary = "Changes an input or output from NCHW to NHWC"};

template <class Axes>
Axes in_order(const Axes& axes, const AxisOrder& order) {
  Axes moved = axes;
  for (size_t axis = 0; axis < axes.size(); ++axis) moved[axis] = axes[order[axis]];
  return moved;
}

AxisOrder inverse_order(const AxisOrder& order) {
  AxisOrder inverse{};
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = static_cast<int32_t>(axis);
  return inverse;
}

// Which axis of `x` each axis of the node's results is. A TRANSPOSE of a one-channel image is usually a RESHAPE.
std::optional<AxisOrder> order_through(const Node& node, const Tensor* x, const Tensor* y) {
  const ops::Definition* definition = ops::find_definition(node);
  if (definition == nullptr || x == nullptr || x->rank() != 4 || y->rank() != 4) return std::nullopt;
  if (node.op == Op::TRANSPOSE) {
    const Tensor* stored = node.input(In::permutation);
    const std::vector<int64_t> axes = stored->is_plain_constant() ? stored->value().integers() : std::vector<int64_t>();
    if (!std::ranges::is_permutation(axes, same_order)) return std::nullopt;
    AxisOrder order{};
    std::ranges::copy(axes, order.begin());
    return order;
  }
  if (definition->aliasing != ops::Aliasing::view)
    return definition->axes.takes_any_order ? std::optional(same_order) : std::nullopt;
  const Shape shape = open_shape(x);
  for (const AxisOrder& order : {same_order, nchw_to_nhwc, nhwc_to_nchw}) {
    std::vector<int32_t> moved(order.begin(), order.end());
    std::erase_if(moved, [&](int32_t axis) { return shape[axis] == 1; });
    if (std::ranges::is_sorted(moved) && in_order(shape, order) == open_shape(y)) return order;
  }
  return std::nullopt;
}

bool is_image_operator(const Node& node) { return ops::channels_first_definition(node.op) != nullptr; }

// The orders in which the nearest image operators have the port's axes.
std::set<AxisOrder> orders_at_image_operators(const Tensor* port) {
  std::set<AxisOrder> found;
  std::set<const Tensor*> seen{port};
  std::vector<std::pair<const Tensor*, AxisOrder>> pending{{port, same_order}};
  while (!pending.empty()) {
    const Tensor* tensor = pending.back().first;
    const AxisOrder order = pending.back().second;
    pending.pop_back();
    if (port->is_input()) {
      for (const Use& use : tensor->uses()) {
        if (is_image_operator(*use.node) && use.is(In::data)) found.insert(order);
        for (const Tensor* y : use.node->outputs())
          if (const auto step = order_through(*use.node, tensor, y); step && seen.insert(y).second)
            pending.emplace_back(y, in_order(order, *step));
      }
    } else if (const Node* node = tensor->producer()) {
      if (is_image_operator(*node)) found.insert(order);
      for (const Tensor* x : node->inputs())
        if (const auto step = order_through(*node, x, tensor); step && seen.insert(x).second)
          pending.emplace_back(x, in_order(order, inverse_order(*step)));
    }
  }
  return found;
}

Tensors main_ports(const Model& model) {
  Tensors ports = model.main().inputs();
  for (Tensor* output : model.main().outputs())
    if (std::ranges::count(ports, output) == 0) ports.push_back(output);
  return ports;
}

std::string port_label(const Tensor* port) {
  return cat(port->is_input() ? "input " : "output ", in_quotes(port->name));
}

}  // namespace

Node* set_port_layout(Graph& graph, Tensor* port, ImageLayout layout) {
  require(port->rank() == 4 && !port->quant().is_per_channel(), "the layout of ", port_label(port), " cannot change");
  require(!port->is_input() || std::ranges::count(graph.outputs(), port) == 0, in_quotes(port->name),
          " is an output too, so its layout must stay");
  const AxisOrder order = layout == ImageLayout::nhwc ? nchw_to_nhwc : nhwc_to_nchw;
  const AxisOrder permutation = port->is_input() ? inverse_order(order) : order;
  const Array axes = Array::of({4}, std::vector(permutation.begin(), permutation.end()));
  Tensor* inner = graph.add_tensor(cat(port->name, layout == ImageLayout::nhwc ? "~nchw" : "~nhwc"), {});
  Tensor* constant = graph.add_tensor(cat(inner->name, "_order"), axes.type, axes.data);
  Node* transpose = retype(
      graph, port, port->type.with_shape(in_order(port->shape(), order)), inner,
      {.op = Op::TRANSPOSE, .options = Options("TransposeOptions", {}), .origin = {.rewrite = channels_last_port.name}},
      {constant});
  transpose->version = ops::version_for(*transpose);
  if (!port->is_static()) port->dim_names = in_order(port->dim_names, order);
  return transpose;
}

void make_ports_channels_last(PassContext& context) {
  Rewriter& rewriter = context.rewriter(context.model.main_index());
  const Tensors ports = main_ports(context.model);
  Tensors images;
  for (Tensor* port : ports) {
    if (port->rank() != 4 || port->is_state_port) continue;
    const std::set<AxisOrder> orders = orders_at_image_operators(port);
    if (orders.contains(same_order)) continue;
    if (orders.contains(nchw_to_nhwc))
      images.push_back(port);
    else
      context.warn(
          cat(port_label(port), " keeps its layout, since no convolution, pooling or resize shows it to be NCHW"));
  }
  if (images.empty()) context.warn("no input or output is an NCHW image, so --channels-last changed nothing");
  if (entry_points(context.model).size() > 1)
    context.warn("--channels-last is for the default signature only; choose another with --signature");

  for (Tensor* port : images) {
    require(!port->name.empty() && std::ranges::count(ports, port->name, &Tensor::name) == 1, "to change its layout, ",
            port_label(port), " needs a name of its own");
    Node* transpose = set_port_layout(rewriter.graph(), port, ImageLayout::nhwc);
    rewriter.record(channels_last_port, *transpose, {transpose});
    context.log.rewrites.back().replaced = port_label(port);
    std::erase_if(context.log.retyped_ports, [&](const RetypedPort& earlier) { return earlier.name == port->name; });
    context.log.retyped_ports.push_back({port->name, port->is_input(), port->type.with_shape(open_shape(port))});
  }
}

std::vector<std::string> ports_made_channels_last(const Model& model, const PassLog& log) {
  std::vector<std::string> names;
  for (const Rewrite& rewrite : log.rewrites)
    for (const Tensor* port : rewrite.pattern == &channels_last_port ? main_ports(model) : Tensors())
      if (rewrite.replaced == port_label(port)) names.push_back(port->name);
  return names;
}

Model with_port_layouts(const Model& model, const std::vector<std::string>& names, ImageLayout layout) {
  Model changed = clone(model);
  for (Tensor* port : main_ports(changed))
    if (std::ranges::count(names, port->name) > 0) set_port_layout(changed.main(), port, layout);
  return changed;
}

}  // namespace opfit::transforms

#include "transforms/tiling/node_axis.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

using enum NodeAxis::Kind;

Dim floor_div(Dim a, Dim b) { return a / b - (a % b < 0 ? 1 : 0); }

bool is_repeatable(const Node& node) {
  const auto is_unsuitable = [](const Tensor* x) {
    return x != nullptr && (x->is_variable || !has_known_shape(*x) || x->shape().elements() == 0);
  };
  return node.op != Op::CUSTOM && !node.outputs().empty() && !ops::may_have_effects(node) &&
         std::ranges::none_of(node.inputs(), is_unsuitable) && std::ranges::none_of(node.outputs(), is_unsuitable) &&
         ops::find_definition(node)->kind == ops::OperatorKind::pure &&
         (ops::is_view(node) || ops::is_layer(node) || !node.find_position(In::shape));
}

// False if the operator's operands cannot state that link for a part.
bool follow(NodeAxis& result, const ops::AxisSource& source, const ops::AxisMap& map) {
  const Node& node = *result.node;
  const Tensor& input = *node.input(source.input);
  if (source.link == ops::Link::broadcast && input.shape()[source.axis] == 1) return true;
  if (input.is_constant() && (!input.is_plain_constant() || bit_width(input.dtype()) < 8)) return false;
  result.input_axes[source.input] = source.axis;
  if (source.link == ops::Link::same || source.link == ops::Link::broadcast) return true;

  result.window = source.window;
  if (source.link == ops::Link::upsampled) {
    result.kind = upsampling;
  } else if (source.link == ops::Link::window && !ops::find_definition(node)->axes.per_axis.empty()) {
    result.kind = shifting;
  } else if (source.link == ops::Link::window && map.size() == 4 && node.options.has(opt::padding)) {
    result.kind = sliding;
    result.image_window = {map[1].front().window, map[2].front().window};
  }
  return result.kind != pointwise;
}

}  // namespace

Span NodeAxis::needs(Span part) const {
  if (kind == pointwise) return part;
  if (kind == upsampling)
    return {floor_div(part.begin, window.stride) - window.size,
            floor_div(part.end - 1, window.stride) + 1 + window.size};
  return {window.start(part.begin), window.start(part.end - 1) + window.extent()};
}

// SAME padding depends only on the length modulo the stride, so such a span is padded as the whole is.
Span NodeAxis::reads(Span part, bool overlaps) const {
  if (kind == pointwise) return part;
  const Span needed = needs(part);
  Span span{std::max<Dim>(needed.begin, 0), std::min(needed.end, window.input)};
  if (overlaps && has_implicit_padding()) {
    span.begin -= span.begin % window.stride;
    span.end += (window.input - span.end) % window.stride;
  }
  return span;
}

Span NodeAxis::computes(Span part, bool overlaps) const {
  const auto [begin, end] = reads(part, overlaps);
  if (kind == upsampling) return {begin * window.stride, end * window.stride};
  return overlaps && has_implicit_padding() ? Span{begin / window.stride, ceil_div(end, window.stride)} : part;
}

std::vector<std::optional<NodeAxis>> tileable_axes(const Node& node) {
  ops::AxisMap map;
  if (!is_repeatable(node) || !ops::infer_shapes(node, &map)) return {};
  const auto has_other_rank = [&](const Tensor* output) { return output->shape().size() != map.size(); };
  if (std::ranges::any_of(node.outputs(), has_other_rank)) return {};

  std::vector<std::optional<NodeAxis>> axes(map.size());
  for (int axis = 0; axis < std::ssize(map); ++axis) {
    NodeAxis result{&node, axis, node.output()->shape()[axis], std::vector<std::optional<int>>(node.inputs().size())};
    if (result.length > 1 && !map[axis].empty() &&
        std::ranges::all_of(map[axis], [&](const ops::AxisSource& source) { return follow(result, source, map); }))
      axes[axis] = std::move(result);
  }
  return axes;
}

}  // namespace opfit::transforms

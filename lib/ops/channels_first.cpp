#include "ops/channels_first.hpp"

#include "ops/operators.hpp"

namespace opfit::ops {
namespace {

// The builtin's call, on operands of its own for the image and the result.
struct ChannelsLastCall {
  explicit ChannelsLastCall(const Call& outer)
      : definition(*find_definition(outer.node.custom->equivalent.value())),
        node({.op = definition.op, .options = outer.options()}),
        image(outer.in(In::data)),
        result(outer.out()),
        call{node, outer.inputs, {&result}} {
    require_rank(image, 4, "the input");
    for (Shape* shape : {&image.type.shape, &result.type.shape})
      if (shape->rank() == 4) std::rotate(shape->begin() + 1, shape->begin() + 2, shape->end());
    call.inputs[node.position(In::data)] = &image;
  }

  const Definition& definition;
  Node node;
  Operand image;
  Operand result;
  Call call;
};

Shapes infer_channels_first(const Call& call) {
  const ChannelsLastCall inner(call);
  const Shape shape = inner.definition.infer(inner.call).at(0);
  return {Shape{shape[0], shape[3], shape[1], shape[2]}};
}

AxisMap channels_first_axes(const Call& call) {
  const ChannelsLastCall inner(call);
  AxisMap map = inner.definition.axes.map(inner.call);
  for (std::vector<AxisSource>& sources : map)
    for (AxisSource& source : sources)
      if (source.input == call.node.position(In::data)) source.axis = std::array{0, 2, 3, 1}.at(source.axis);
  return {map[0], map[3], map[1], map[2]};
}

// Swaps the two groups of axes that follow the batch, of which the first ends before `axis`.
void swap_inner_axes(const Operand& from, int axis, std::byte* to) {
  const size_t size = element_size(from.dtype()), rows = from.shape().elements(1, axis),
               columns = from.shape().elements(axis, 4);
  for (size_t first = 0; first < from.size(); first += rows * columns)
    for (size_t row = 0; row < rows; ++row)
      for (size_t column = 0; column < columns; ++column)
        std::copy_n(from.bytes + (first + row * columns + column) * size, size,
                    to + (first + column * rows + row) * size);
}

Step prepare_channels_first(const Call& call, Planner& planner) {
  const auto inner = std::make_shared<ChannelsLastCall>(call);
  inner->image.is_constant = false;
  return [inner, &call, step = inner->definition.prepare(inner->call, planner),
          &before = planner.scratch(inner->image.type.byte_size()),
          &after = planner.scratch(inner->result.type.byte_size())] {
    inner->image.bytes = before.bytes;
    inner->result.bytes = after.bytes;
    swap_inner_axes(call.in(In::data), 2, before.bytes);
    step();
    swap_inner_axes(inner->result, 3, call.out().bytes);
  };
}

}  // namespace

const Definition* channels_first_definition(Op builtin) {
  static const std::map<Op, Definition> all = [] {
    std::map<Op, Definition> made;
    for (const Op op : {Op::AVERAGE_POOL_2D, Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::DEPTH_TO_SPACE, Op::MAX_POOL_2D,
                        Op::RESIZE_BILINEAR, Op::RESIZE_NEAREST_NEIGHBOR, Op::SPACE_TO_DEPTH, Op::TRANSPOSE_CONV}) {
      const Definition& plain = *find_definition(op);
      made[op] = {.custom_kind = channels_first_kind,
                  .inputs = plain.inputs,
                  .types = plain.types,
                  .weights_operand = plain.weights_operand,
                  .shape_operands = plain.shape_operands,
                  .infer = infer_channels_first,
                  .axes = {channels_first_axes},
                  .prepare = prepare_channels_first};
    }
    return made;
  }();
  return all.contains(builtin) ? &all.at(builtin) : nullptr;
}

}  // namespace opfit::ops

// TensorFlow's operators that pass values on, or that make tensors from sizes.

#include "import/expansions/custom_node.hpp"
#include "import/expansions/unstack.hpp"

namespace opfit::importer {

using enum fb::TensorType;

DEFINE_EXPANSION(Identity) { return node.input(); }
DEFINE_EXPANSION(IdentityN) { return node.inputs(); }
DEFINE_EXPANSION(Shape) { return to_value(node.input().sizes()); }
DEFINE_EXPANSION(Size) { return reshape(to_value({product(node.input().sizes())}), {}); }
DEFINE_EXPANSION(Rank) { return scalar(node.input().rank(), INT32); }
DEFINE_EXPANSION(Fill) { return full(node.input().as_sizes(), node.input(1)); }
DEFINE_EXPANSION(OnesLike) { return full(node.input().sizes(), scalar(1, node.input().dtype())); }
DEFINE_EXPANSION(ZerosLike) { return full(node.input().sizes(), scalar(0, node.input().dtype())); }
DEFINE_EXPANSION(BroadcastArgs) { return make(Op::BROADCAST_ARGS, node.inputs()); }

DEFINE_EXPANSION(ShapeN) {
  Values shapes;
  for (const Value& x : node.inputs()) shapes.push_back(to_value(x.sizes()));
  return shapes;
}

DEFINE_EXPANSION(Range) {
  return make(Op::RANGE, node.inputs(), {}, Result(node.input().dtype()).shaped({dynamic_dim}));
}

DEFINE_EXPANSION(Squeeze) {
  const Value x = node.input();
  Integers axes = node.attributes().has("squeeze_dims") ? node.attributes().integers("squeeze_dims") : Integers();
  if (!axes.empty()) return squeeze(x, axes);
  for (int axis = 0; axis < x.rank(); ++axis)
    if (x.dim(axis) == 1) axes.push_back(axis);
  return squeeze(x, axes);
}

DEFINE_EXPANSION(Unpack) { return unstack(node.input(), node.integer("axis", 0), node.output_count()); }

DEFINE_EXPANSION(Bitcast) { return make(Op::BITCAST, {node.input()}, {}, node.output()->dtype()); }

DEFINE_EXPANSION(Concat) {
  const int64_t axis = node.input().integer();
  return concat({node.inputs().begin() + 1, node.inputs().end()}, axis);
}

}  // namespace opfit::importer

#include "ops/stablehlo/stablehlo.hpp"

#include <algorithm>
#include <numeric>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// STABLEHLO_SCATTER(x, constant, updates)  ->  GATHER(CONCATENATION(x, updates), where each element comes from)
DEFINE_PATTERN(scatter_as_gather,
               "Replaces a STABLEHLO_SCATTER that overwrites at constant indices with CONCATENATION and GATHER",
               .ops = {Op::STABLEHLO_SCATTER}) {
  require_static_floats(node);
  if (ops::combiner_of(b.callee(node.options[opt::update_computation_subgraph_index])) != ops::Combiner::replace)
    return decline("it combines the updates with what is there");
  const Shape &shape = node.input()->shape(), &updates = node.input(2)->shape();
  if (shape.elements() > largest_new_constant || updates.elements() > largest_new_constant)
    return decline("it is too large");
  Integers sources(shape.elements());
  std::iota(sources.begin(), sources.end(), 0);
  ops::for_each_scattered(node.options, shape, node.input(1)->shape(), constant_integers(node.input(1), "the indices"),
                          updates, [&](Dim update, Dim place) { sources[place] = std::ssize(sources) + update; });
  const Tensors parts{b.reshape(node.input(), {shape.elements()}), b.reshape(node.input(2), {updates.elements()})};
  Tensor* both = b.concatenate(parts, 0);
  return b.replace(b.reshape(b.gather(both, b.int32s(sources), 0), shape));
}

DEFINE_PATTERN(stablehlo_pad_as_pad, "Replaces a STABLEHLO_PAD of the edges with PADV2", .ops = {Op::STABLEHLO_PAD}) {
  const Shape before(node.options[opt::edge_padding_low]), after(node.options[opt::edge_padding_high]);
  const Shape gaps(node.options[opt::interior_padding]);
  Integers amounts;
  for (int axis = 0; axis < node.input()->rank(); ++axis) {
    if (gaps[axis] != 0 || std::min(before[axis], after[axis]) < 0)
      return decline("it crops, or pads between elements");
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  }
  if (amounts.empty() || amounts.size() > 10) return decline("PADV2 takes ranks from 1 to 5");
  return b.replace(b.make(Op::PADV2, {node.input(), b.int32s(amounts, {node.input()->rank(), 2}), node.input(1)}));
}

}  // namespace opfit::transforms

// SCATTER_ND and STABLEHLO_SCATTER. A SCATTER_ND that undoes a pooling is in nn/unpooling.cpp.
#include <numeric>

#include "ops/stablehlo/stablehlo.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SCATTER_ND(indices, updates)  ->  SUM(SELECT_V2(EQUAL(indices, every position), updates, 0))
DEFINE_PATTERN(scatter_by_comparison,
               "Replaces a small SCATTER_ND with a comparison of every index with every position, and a SUM",
               .ops = {Op::SCATTER_ND}) {
  constexpr Dim max_pairs = Dim{1} << 22;
  Tensor* updates = node.input(In::data);
  if (updates->dtype() != DType::FLOAT32 && updates->dtype() != DType::INT32) return no_match();
  if (!node.input(In::shape)->is_plain_constant()) return decline("the shape is computed");
  require_static_operands(node);
  const Shape& shape = node.output()->shape();
  Tensor* targets = merged_indices(b, node.input(In::indices), shape);
  const Dim count = targets->shape()[0];
  if (checked_mul(count, shape.elements()) > max_pairs)
    return decline("it would compare ", count, " indices with each of ", shape.elements(), " positions");
  const Dim width = updates->shape().elements() / count;
  Tensor* hits = b.make(Op::EQUAL, {b.reshape(targets, {count, 1, 1}), counting(b, {1, shape.elements() / width, 1})},
                        {}, DType::BOOL);
  Tensor* zero = b.constant(Array::of_reals({updates->dtype()}, {0}));
  Tensor* placed = b.make(Op::SELECT_V2, {hits, b.reshape(updates, {count, 1, width}), zero}, {}, updates->dtype());
  return b.replace(b.reshape(b.make(Op::SUM, {placed, b.int32s({0})}), shape));
}

// STABLEHLO_SCATTER(x, constant, updates)  ->  GATHER(CONCATENATION(x, updates), where each element comes from)
DEFINE_PATTERN(scatter_as_gather,
               "Replaces a STABLEHLO_SCATTER that overwrites at constant indices with CONCATENATION and GATHER",
               .ops = {Op::STABLEHLO_SCATTER}) {
  require_static_floats(node);
  if (ops::combiner_of(b.callee(node.options[opt::update_computation_subgraph_index])) != ops::Combiner::replace)
    return decline("it combines the updates with what is there");
  const Shape &shape = node.input()->shape(), &updates = node.input(In::updates)->shape();
  if (shape.elements() > largest_new_constant || updates.elements() > largest_new_constant)
    return decline("it is too large");
  Integers sources(shape.elements());
  std::iota(sources.begin(), sources.end(), 0);
  ops::for_each_scattered(node.options, shape, node.input(In::indices)->shape(),
                          constant_integers(node.input(In::indices), "the indices"), updates,
                          [&](Dim update, Dim place) { sources[place] = std::ssize(sources) + update; });
  const Tensors parts{b.reshape(node.input(), {shape.elements()}),
                      b.reshape(node.input(In::updates), {updates.elements()})};
  Tensor* both = b.concatenate(parts, 0);
  return b.replace(b.reshape(b.gather(both, b.int32s(sources), 0), shape));
}

}  // namespace opfit::transforms

#include <algorithm>

#include "ops/math/elementwise.hpp"
#include "ops/stablehlo/stablehlo.hpp"

namespace opfit::ops {
namespace {

template <Combiner combiner>
Definition combining(Op op) {
  return {.op = op,
          .inputs = 2,
          .types = {DType::FLOAT32},
          .infer = infer_elementwise,
          .axes = {broadcast_axes},
          .prepare = [](const Call& call, Planner& /*planner*/) {
            return broadcasting_step<float>(call, [](float a, float b) { return combine(combiner, a, b); });
          }};
}

}  // namespace

Combiner combiner_of(const Graph& graph) {
  const Tensors& inputs = graph.inputs();
  require(inputs.size() == 2 && graph.outputs().size() == 1, "its subgraph does not combine two values");
  const Node* node = graph.outputs()[0]->producer();
  if (graph.outputs()[0] == inputs[1]) return Combiner::replace;
  if (node != nullptr && std::ranges::is_permutation(node->inputs(), inputs)) {
    if (node->op == Op::STABLEHLO_ADD) return Combiner::add;
    if (node->op == Op::STABLEHLO_MULTIPLY) return Combiner::multiply;
    if (node->op == Op::STABLEHLO_MAXIMUM) return Combiner::maximum;
    if (node->op == Op::STABLEHLO_MINIMUM) return Combiner::minimum;
  }
  fail("its subgraph is not one StableHLO sum, product, maximum or minimum, nor a replacement");
}

float combine(Combiner combiner, float so_far, float next) {
  switch (combiner) {
    case Combiner::add:
      return so_far + next;
    case Combiner::multiply:
      return so_far * next;
    case Combiner::maximum:
      return std::max(so_far, next);
    case Combiner::minimum:
      return std::min(so_far, next);
    default:
      return next;
  }
}

Definition stablehlo_add() { return combining<Combiner::add>(Op::STABLEHLO_ADD); }
Definition stablehlo_multiply() { return combining<Combiner::multiply>(Op::STABLEHLO_MULTIPLY); }
Definition stablehlo_maximum() { return combining<Combiner::maximum>(Op::STABLEHLO_MAXIMUM); }
Definition stablehlo_minimum() { return combining<Combiner::minimum>(Op::STABLEHLO_MINIMUM); }

}  // namespace opfit::ops

// x * LOGISTIC(x), with the same results.
#include "ops/unary/elementwise.hpp"
#include "runtime/fused_kernel.hpp"

namespace opfit::runtime {

std::optional<FusedKernel> fuse_swish(const ops::Call& last, const PrivateWriter& writer) {
  if (last.node.op != Op::MUL) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const ops::Call* gate = writer(last.in(side));
    if (gate == nullptr || gate->node.op != Op::LOGISTIC || gate->inputs[0] != last.inputs[1 - side]) continue;
    return FusedKernel{{gate}, gate->inputs, [](const ops::Call& call, ops::Planner& planner) {
                         const auto [min, max] = ops::float_bounds(call.options().activation());
                         return ops::vector_step_or(call, planner, {kernels::Unary::swish, {min, max}}, nullptr);
                       }};
  }
  return std::nullopt;
}

}  // namespace opfit::runtime

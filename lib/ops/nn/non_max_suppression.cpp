#include "kernels/detection/non_max_suppression.hpp"

#include <algorithm>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_suppression(const Call& call) {
  const Shape &boxes = call.in(In::boxes).shape(), &scores = call.in(In::scores).shape();
  require(scores.rank() == 1 && boxes == Shape{scores[0], 4}, "the boxes and scores have shapes ", boxes, " and ",
          scores, ", expected [n,4] and [n]");
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    require_dtype(call.in(i), i == 2 ? INT32 : FLOAT32, "an input");
    if (i > 1) require_rank(call.in(i), 0, "a limit");
  }
  for (const Operand* output : call.outputs) require_dtype(*output, INT32, "an output");
  const Dim limit = call.in(In::count).integer();
  require(limit >= 0, "the number of results is ", limit, ", expected 0 or more");
  return {Shape{limit}, Shape{}};
}

Step prepare_suppression(const Call& call, Planner& planner) {
  const size_t count = call.in(In::scores).size(), limit = call.out().size();
  planner.add_work(static_cast<double>(count) * static_cast<double>(std::min(count, limit)));
  return [=, &call, &space = planner.scratch(count * sizeof(kernels::Detection))] {
    const std::span chosen(call.out().data<int32_t>(), limit);
    std::ranges::fill(chosen, 0);
    *call.out(1).data<int32_t>() = static_cast<int32_t>(kernels::choose_boxes(
        {call.in(In::boxes).data<const kernels::Box>(), count}, call.in(In::scores).data<float>(),
        *call.in(3).data<float>(), *call.in(4).data<float>(), chosen, space.data<kernels::Detection>()));
  };
}

}  // namespace

// The last two inputs are the thresholds of overlap and score. Outputs: box numbers, then zeros; and how many there
// are.
Definition non_max_suppression() {
  return {.op = Op::NON_MAX_SUPPRESSION_V4,
          .options_table = "NonMaxSuppressionV4Options",
          .inputs = 5,
          .outputs = 2,
          .types = {FLOAT32},
          .shape_operands = {In::count},
          .infer = infer_suppression,
          .prepare = prepare_suppression};
}

}  // namespace opfit::ops

#include <algorithm>

#include "ops/broadcast.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

Shapes infer_select_v2(const Call& call) {
  require_dtype(call.in(0), DType::BOOL, "the condition");
  require_dtype(call.in(2), call.in(1).dtype(), "the third input");
  require_dtype(call.out(), call.in(1).dtype(), "the output");
  return {broadcast(call.in(0).shape(), broadcast(call.in(1).shape(), call.in(2).shape()))};
}

// Spreads the condition over the output, and then each choice where it is chosen.
Step prepare_select_v2(const Call& call, Planner& planner) {
  const Shape& shape = call.out().shape();
  const Operand& spread = planner.scratch(call.out().size());
  const auto spreading = [&](size_t input) { return BroadcastRows(call.in(input).shape(), shape); };
  return [&call, &spread, condition = spreading(0), first = spreading(1), second = spreading(2),
          width = element_size(call.out().dtype())] {
    auto* holds = spread.data<uint8_t>();
    condition.apply(call.in(0).data<uint8_t>(), holds, holds, [](uint8_t value, uint8_t) { return value != 0; });
    for (const bool choice : {true, false}) {
      const BroadcastRows& rows = choice ? first : second;
      for (size_t row = 0, at = 0; row < rows.count(); ++row) {
        const std::byte* from = call.in(choice ? 1 : 2).bytes + rows.start(row).a * width;
        for (size_t i = 0; i < rows.length(); ++i, ++at)
          if ((holds[at] != 0) == choice)
            std::copy_n(from + i * rows.step_a() * width, width, call.out().bytes + at * width);
      }
    }
  };
}

}  // namespace

Definition select_v2() {
  return {.op = Op::SELECT_V2,
          .options_table = "SelectV2Options",
          .inputs = 3,
          .types = movable_types(),
          .data_operand = 1,
          .infer = infer_select_v2,
          .prepare = prepare_select_v2};
}

}  // namespace opfit::ops

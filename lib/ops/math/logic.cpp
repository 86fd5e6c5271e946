#include <algorithm>

#include "ops/math/elementwise.hpp"

namespace opfit::ops {
namespace {

template <class Combine>
Definition connective(Op op, std::string_view options_table) {
  return {.op = op,
          .traits = elementwise,
          .options_table = options_table,
          .inputs = 2,
          .types = {DType::BOOL},
          .infer = infer_elementwise,
          .prepare = [](const Call& call, Planner&) { return broadcasting_step<bool>(call, Combine{}); }};
}

Step prepare_logical_not(const Call& call, Planner& /*planner*/) {
  return [&in = call.in(), &out = call.out(), count = call.in().size()] {
    std::transform(in.data<bool>(), in.data<bool>() + count, out.data<bool>(), std::logical_not{});
  };
}

}  // namespace

Definition logical_and() { return connective<std::logical_and<>>(Op::LOGICAL_AND, "LogicalAndOptions"); }
Definition logical_or() { return connective<std::logical_or<>>(Op::LOGICAL_OR, "LogicalOrOptions"); }

Definition logical_not() {
  return {.op = Op::LOGICAL_NOT,
          .traits = elementwise,
          .options_table = "LogicalNotOptions",
          .types = {DType::BOOL},
          .infer = infer_same_type,
          .prepare = prepare_logical_not};
}

}  // namespace opfit::ops

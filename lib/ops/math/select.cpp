#include <algorithm>

#include "ops/broadcast.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

void require_select_types(const Call& call) {
  require_dtype(call.in(In::condition), DType::BOOL, "the condition");
  require_dtype(call.in(In::otherwise), call.in(In::data).dtype(), "the third input");
  require_dtype(call.out(), call.in(In::data).dtype(), "the output");
}

Shapes infer_select_v2(const Call& call) {
  require_select_types(call);
  return {
      broadcast(call.in(In::condition).shape(), broadcast(call.in(In::data).shape(), call.in(In::otherwise).shape()))};
}

// A condition of rank 1 selects rows, so it lines up with the first axis.
AxisMap select_axes(const Call& call) {
  AxisMap map(call.out().rank());
  for (size_t input = 0; input < call.inputs.size(); ++input)
    for (int axis = 0; axis < std::min(call.in(input).rank(), call.out().rank()); ++axis)
      map[axis].push_back({input, axis});
  return map;
}

// The condition is one value, one for each element, or one for each index along the first axis.
Shapes infer_select(const Call& call) {
  require_select_types(call);
  const Shape& condition = call.in(In::condition).shape();
  const Shape& shape = call.in(In::data).shape();
  if (std::ranges::all_of(call.inputs, [](const Operand* input) { return input->size() == 1; })) return {shape};
  require(call.in(In::otherwise).shape() == shape, "the two value inputs have shapes ", shape, " and ",
          call.in(In::otherwise).shape());
  require(condition.empty() || condition == shape || (!shape.empty() && condition == Shape{shape[0]}),
          "the condition has shape ", condition, ", which does not match values of shape ", shape);
  return {shape};
}

// An operand with an element for each of the output's, copied out first if it is broadcast.
template <class T>
class BroadcastOperand {
 public:
  BroadcastOperand(const Operand& operand, const Shape& shape, const Operand& out, Planner& planner)
      : operand_(&operand),
        spread_(operand.size() == out.size() ? nullptr : &planner.scratch(out.size() * sizeof(T))),
        rows_(shape, out.shape()) {}

  const T* elements() const {
    if (spread_ == nullptr) return operand_->data<T>();
    for (size_t row = 0; row < rows_.count(); ++row) {
      const auto [from, to] = rows_.start(row);
      if (rows_.step_a() == 0)
        std::fill_n(spread_->data<T>() + to, rows_.length(), operand_->data<T>()[from]);
      else
        std::copy_n(operand_->data<T>() + from, rows_.length(), spread_->data<T>() + to);
    }
    return spread_->data<T>();
  }

 private:
  const Operand* operand_;
  const Operand* spread_;
  BroadcastRows rows_;
};

template <class Bits>
Step select_bits(const Call& call, const Shape& condition_shape, Planner& planner) {
  const Operand& out = call.out();
  return [&out, count = out.size(),
          condition = BroadcastOperand<uint8_t>(call.in(In::condition), condition_shape, out, planner),
          first = BroadcastOperand<Bits>(call.in(In::data), call.in(In::data).shape(), out, planner),
          second = BroadcastOperand<Bits>(call.in(In::otherwise), call.in(In::otherwise).shape(), out, planner)] {
    const uint8_t* holds = condition.elements();
    const Bits* a = first.elements();
    const Bits* b = second.elements();
    Bits* chosen = out.data<Bits>();
    for (size_t i = 0, end = count; i < end; ++i) {
      const Bits if_true = a[i];  // both are loaded, so that there is no branch to mispredict
      const Bits if_false = b[i];
      chosen[i] = holds[i] != 0 ? if_true : if_false;
    }
  };
}

Step prepare_select(const Call& call, Planner& planner) {
  Shape condition = call.in(In::condition).shape();
  if (call.node.op == Op::SELECT) condition.resize(call.out().rank(), 1);
  switch (element_size(call.out().dtype())) {
    case 1:
      return select_bits<uint8_t>(call, condition, planner);
    case 2:
      return select_bits<uint16_t>(call, condition, planner);
    case 4:
      return select_bits<uint32_t>(call, condition, planner);
    default:
      return select_bits<uint64_t>(call, condition, planner);
  }
}

}  // namespace

Definition select() {
  return {.op = Op::SELECT,
          .traits = data_movement | elementwise,
          .options_table = "SelectOptions",
          .inputs = 3,
          .types = movable_types(),
          .infer = infer_select,
          .axes = {select_axes},
          .prepare = prepare_select,
          .type_versions = {{DType::INT8, 2}, {DType::UINT32, 4}},
          .feature_version = [](const Node& node) { return node.input(In::data)->shape().rank() > 4 ? 3 : 1; }};
}

Definition select_v2() {
  return {.op = Op::SELECT_V2,
          .traits = data_movement | elementwise,
          .options_table = "SelectV2Options",
          .inputs = 3,
          .types = movable_types(),
          .infer = infer_select_v2,
          .prepare = prepare_select,
          .type_versions = {{DType::UINT32, 2}}};
}

}  // namespace opfit::ops

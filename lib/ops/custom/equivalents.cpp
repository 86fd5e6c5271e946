#include "ops/custom/equivalents.hpp"

#include <algorithm>
#include <map>

#include "ops/operators.hpp"

namespace opfit::ops {
namespace {

void convert_elements(const Operand& from, const Operand& to) {
  for (size_t i = 0; i < from.size(); ++i)
    if (is_float(from.dtype()))
      store_real(to.dtype(), to.bytes, i, load_real(from.dtype(), from.bytes, i));
    else
      store_integer(to.dtype(), to.bytes, i, load_integer(from.dtype(), from.bytes, i));
}

// A call of the builtin on the same operands, or on wider copies of them.
class BuiltinCall {
 public:
  explicit BuiltinCall(const Call& outer)
      : operation_{.op = outer.node.custom->equivalent.value_or(Op::CUSTOM), .options = outer.options()} {
    const std::span<Operand* const> given = std::span(outer.inputs).first(outer.node.custom->equivalent_inputs);
    std::vector<Operand*> inputs, outputs;
    Tensors read, written;
    for (Operand* input : given) read.push_back(tensor_for(inputs.emplace_back(stand_in(input, widened_inputs_))));
    for (Operand* output : outer.outputs)
      written.push_back(tensor_for(outputs.emplace_back(stand_in(output, widened_outputs_))));
    call_ = std::make_unique<Call>(Call{*graph_.add_node(operation_, read, written), inputs, outputs});
    check_operands(call_->node, builtin());
  }

  Shapes infer() const { return builtin().infer(*call_); }

  AxisMap axes() const { return builtin().axes.map != nullptr ? builtin().axes.map(*call_) : AxisMap(); }

  void prepare(Planner& planner) {
    const std::string missing = missing_support(call_->node);
    require(missing.empty(), "the runtime lacks: ", missing);
    for (std::deque<Widened>* side : {&widened_inputs_, &widened_outputs_})
      for (Widened& operand : *side) {
        planner.hold(operand.wide.type.byte_size());
        operand.storage.resize(operand.wide.type.byte_size());
        operand.wide.bytes = operand.storage.data();
      }
    if (builtin().aliasing != Aliasing::view)
      step_ = builtin().prepare(*call_, planner);
    else
      step_ = [&call = *call_] { std::copy_n(call.in().bytes, call.out().type.byte_size(), call.out().bytes); };
  }

  void run() const {
    for (const Widened& input : widened_inputs_) convert_elements(*input.own, input.wide);
    step_();
    for (const Widened& output : widened_outputs_) convert_elements(output.wide, *output.own);
  }

 private:
  struct Widened {
    const Operand* own;
    Operand wide;
    std::vector<std::byte> storage;
  };

  const Definition& builtin() const { return *find_definition(operation_.op); }
  Tensor* tensor_for(const Operand* operand) { return graph_.add_tensor("", operand->type); }

  Operand* stand_in(Operand* operand, std::deque<Widened>& side) const {
    require(operand != nullptr, "an input is omitted");
    const DType wide = computing_type(operand->dtype());
    if (wide == operand->dtype() || operation_.op == Op::CAST || has_trait(operation_, moves_values)) return operand;
    side.push_back({operand, {.type = {wide, operand->shape()}, .tensor = operand->tensor}});
    return &side.back().wide;
  }

  Operation operation_;
  Graph graph_;
  std::deque<Widened> widened_inputs_;
  std::deque<Widened> widened_outputs_;
  std::unique_ptr<Call> call_;
  Step step_;
};

// Shape operands are read before any step has widened them.
Shapes infer_equivalent(const Call& call) {
  for (const In name : find_definition(call.node)->shape_operands)
    if (const Operand* operand = call.optional_in(name))
      require(computing_type(operand->dtype()) == operand->dtype(), "input ", call.node.position(name), " is ",
              operand->dtype());
  return BuiltinCall(call).infer();
}

Step prepare_equivalent(const Call& call, Planner& planner) {
  const auto inner = std::make_shared<BuiltinCall>(call);
  inner->prepare(planner);
  return [inner] { inner->run(); };
}

}  // namespace

const Definition& equivalent_definition(Op builtin) {
  static const auto definitions = [] {
    std::map<Op, Definition> all;
    for (const Definition& definition : all_definitions())
      all[definition.op] = {.custom_kind = equivalent_kind,
                            .inputs = {1, many},
                            .outputs = definition.outputs,
                            .kind = definition.kind,
                            .shape_operands = definition.shape_operands,
                            .infer = infer_equivalent,
                            .axes = {[](const Call& call) { return BuiltinCall(call).axes(); }},
                            .prepare = prepare_equivalent};
    return all;
  }();
  return definitions.at(builtin);
}

DType computing_type(DType dtype) {
  if (dtype == DType::FLOAT16) return DType::FLOAT32;
  return is_integer(dtype) && bit_width(dtype) < 32 ? DType::INT32 : dtype;
}

}  // namespace opfit::ops

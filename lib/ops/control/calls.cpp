#include "ops/definition.hpp"
#include "ops/footprint.hpp"

namespace opfit::ops {
namespace {

using Values = std::span<const Operand* const>;

void copy_to_outputs(const Call& call, Planner& planner, Values values) {
  require(values.size() == call.outputs.size(), "it has ", call.outputs.size(), " outputs for ", values.size(),
          " values");
  for (size_t i = 0; i < values.size(); ++i) {
    require_dtype(*values[i], call.out(i).dtype(), "a subgraph argument or result");
    planner.resize(call.out(i), values[i]->shape());
    std::copy_n(values[i]->bytes, footprint_of(values[i]->type), call.out(i).bytes);
  }
}

bool is_true(Values values) {
  require(values.size() == 1 && values[0]->dtype() == DType::BOOL && values[0]->size() == 1,
          "the condition is not a single bool");
  return *values[0]->data<uint8_t>() != 0;
}

Subroutine& subgraph_in(const Call& call, Planner& planner, opt::Field<int64_t> field) {
  require(call.options().has(field), "its options have no ", field.name);
  return planner.subroutine(call.options()[field]);
}

Step prepare_if(const Call& call, Planner& planner) {
  return
      [&call, &planner, operands = Values(call.inputs), &taken = subgraph_in(call, planner, opt::then_subgraph_index),
       &other = subgraph_in(call, planner, opt::else_subgraph_index)] {
        copy_to_outputs(call, planner, (is_true(operands.first(1)) ? taken : other).call(operands.subspan(1)));
      };
}

// The outputs hold the loop's variables.
Step prepare_while(const Call& call, Planner& planner) {
  return [&call, &planner, initial = Values(call.inputs),
          &condition = subgraph_in(call, planner, opt::cond_subgraph_index),
          &body = subgraph_in(call, planner, opt::body_subgraph_index)] {
    copy_to_outputs(call, planner, initial);
    while (is_true(condition.call(call.outputs))) copy_to_outputs(call, planner, body.call(call.outputs));
  };
}

Step prepare_composite(const Call& call, Planner& planner) {
  return [&call, &planner, operands = Values(call.inputs),
          &decomposition = subgraph_in(call, planner, opt::decomposition_subgraph_index)] {
    copy_to_outputs(call, planner, decomposition.call(operands));
  };
}

Step prepare_call_once(const Call& call, Planner& planner) {
  return [&planner, &initialiser = subgraph_in(call, planner, opt::init_subgraph_index),
          index = call.options()[opt::init_subgraph_index]] {
    if (planner.state().subgraphs_called_once.insert(index).second) initialiser.call({});
  };
}

Definition caller(Op op, std::string_view options_table, Arity inputs, Arity outputs,
                  Step (*prepare)(const Call&, Planner&)) {
  return {.op = op,
          .options_table = options_table,
          .inputs = inputs,
          .outputs = outputs,
          .kind = OperatorKind::stateful,
          .prepare = prepare};
}

}  // namespace

Definition if_else() { return caller(Op::IF, "IfOptions", {1, many}, {0, many}, prepare_if); }
Definition while_loop() { return caller(Op::WHILE, "WhileOptions", {0, many}, {0, many}, prepare_while); }
Definition call_once() { return caller(Op::CALL_ONCE, "CallOnceOptions", 0, 0, prepare_call_once); }
Definition composite() {
  return caller(Op::STABLEHLO_COMPOSITE, "StableHLOCompositeOptions", {0, many}, {0, many}, prepare_composite);
}

}  // namespace opfit::ops

#include "transforms/simplify/calls.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// A branch that is not taken now runs too, so nothing in it may fail on the values that the condition kept from it.
void require_harmless(const Graph& branch) {
  constexpr double max_work = 1e8;
  require(ops::stored_work(branch) <= max_work, "a branch is too large to run every time");
  for (const Node& node : branch.nodes()) {
    const bool divides =
        node.op == Op::FLOOR_DIV || node.op == Op::FLOOR_MOD ||
        ((node.op == Op::DIV || node.op == Op::POW || node.op == Op::RSQRT) && !is_float(node.output()->dtype()));
    const auto is_computed_index = [&](size_t i) {
      return node.optional_input(i) != nullptr && !node.input(i)->is_constant();
    };
    require(ops::called_subgraphs(node).empty() && !(divides && !node.inputs().back()->is_constant()) &&
                std::ranges::none_of(ops::parameter_positions(node), is_computed_index),
            node.label(), " could fail when its branch is not taken");
  }
}

}  // namespace

// IF(c, x)  ->  SELECT_V2(c, then(x), else(x))
DEFINE_PATTERN(branches_by_select, "Replaces an IF that has small branches with both of them and SELECT_V2",
               .ops = {Op::IF}) {
  require_static_operands(node);
  std::vector<Tensors> results;
  for (const auto index : {opt::then_subgraph_index, opt::else_subgraph_index}) {
    const Graph& branch = b.callee(node.options[index]);
    require_harmless(branch);
    results.push_back(inlined(b, branch, {node.inputs().begin() + 1, node.inputs().end()}));
  }
  Tensors chosen;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    Tensor *taken = results[0].at(i), *other = results[1].at(i);
    if (taken->type != other->type) return decline("its branches give ", taken->type, " and ", other->type);
    chosen.push_back(b.make(Op::SELECT_V2, {b.reshape(node.input(), {}), taken, other}, {}, Result::like(taken)));
  }
  return b.replace(chosen);
}

// WHILE(x)  ->  WHILE(copy of x)
DEFINE_PATTERN(copy_control_flow_inputs, "Copies each input of IF or WHILE that another operator also reads",
               .ops = {Op::IF, Op::WHILE}) {
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) {
    if (input == nullptr || input->is_input() || input->uses().size() == 1) continue;
    if (input->is_plain_constant())
      input = b.constant(input->value());
    else if (input->rank() == 0)
      input = b.make(Op::SQUEEZE, {input});
    else if (is_deducible(open_shape(input)))
      input = b.reshape(input, open_shape(input), {});
    else
      input = b.make(Op::RESHAPE, {input, b.make(Op::SHAPE, {input}, {{opt::out_type, DType::INT32}}, DType::INT32)},
                     {}, Result::like(input).shaped(open_shape(input)));
  }
  if (inputs == node.inputs() || !has_known_input_ranks(node)) return no_match();
  std::vector<Result> results;
  for (const Tensor* output : node.outputs()) results.push_back(Result::like(output).shaped(open_shape(output)));
  return b.replace(b.make_all(node, inputs, results));
}

}  // namespace opfit::transforms

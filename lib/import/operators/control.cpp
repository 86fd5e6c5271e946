// If, Loop and Scan.

#include <cmath>

#include "import/control_flow.hpp"
#include "import/onnx_node.hpp"
#include "import/scope.hpp"

namespace opfit::importer {
namespace {

constexpr Dim max_unrolled_iterations = 1024;

Value as_condition(const Value& x) {
  require(x.dtype() == DType::BOOL, "its condition is ", x.dtype());
  return reshape(x, {});
}

// The value where the condition holds. Otherwise a GATHER is out of range, which fails the run. Runtimes that do not
// check its index give NaN.
Value only_if(const Value& condition, const Value& x) {
  const Value checked = gather(unsqueeze(x, {0}), select(condition, scalar(0, DType::INT32), 1), 0);
  return x.dtype() == DType::FLOAT32 ? checked + select(condition, 0, NAN) : checked;
}

// A WHILE with fixed shapes if there is one. Unrolling also allows sequences, and operators that need a constant index.
Values import_loop(const OnnxNode& node, Loop loop) {
  Values results;
  const bool is_short = loop.count && loop.count->is_fixed() && loop.count->stand_in <= max_unrolled_iterations;
  const auto gives = [&](Values (*form)(const Loop&)) {
    Scope& trial = Scope::current().add_inner();
    if (node.attempt([&] { results = form(loop); }) == Trial::succeeded && results.size() >= node.output_count())
      return true;
    trial.discard();
    return false;
  };
  const bool has_tensors = std::ranges::all_of(loop.state, [](const Value& x) { return x && !x.is_sequence(); });
  require(has_tensors || is_short, "it carries a sequence, so it needs a constant count of at most ",
          max_unrolled_iterations);
  if (!has_tensors) return unrolled(loop);
  if (is_short && loop.count->stand_in <= 1 && gives(unrolled)) return results;
  if (gives(as_while) || (is_short && gives(unrolled))) return results;
  loop.allows_new_shapes = true;
  return as_while(loop);
}

// The outputs of a body from `first` on are the state, and then the values to stack.
Iteration iteration_of(const Values& outputs, size_t first, size_t states) {
  require(outputs.size() >= first + states, "its body has too few outputs");
  const auto begin = outputs.begin() + static_cast<ptrdiff_t>(first), end = begin + static_cast<ptrdiff_t>(states);
  return {.state = {begin, end}, .outputs = {end, outputs.end()}};
}

int64_t entry_or_zero(const Integers& list, size_t index) { return index < list.size() ? list[index] : 0; }

// Scans the first axis of the inputs after the state.
Values scan_inputs(const OnnxNode& node, const Values& inputs, size_t states, const Integers& directions) {
  const Integers output_directions = node.integers("scan_output_directions");
  Loop loop{.count = inputs.back().size(0),
            .state = {inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(states)},
            .stacks_backwards = {output_directions.begin(), output_directions.end()}};
  for (size_t i = states; i < inputs.size(); ++i)
    require(inputs[i].is_dynamic(0) || !loop.count->is_fixed() || loop.count->is(inputs[i].dim(0)),
            "its inputs differ in length");
  loop.body = [&](const Value& index, Values arguments) {
    for (size_t i = states; i < inputs.size(); ++i)
      arguments.push_back(slice_at(inputs[i], index, entry_or_zero(directions, i - states) != 0));
    return iteration_of(node.run(node.graph("body"), arguments), 0, states);
  };
  return import_loop(node, loop);
}

// In opset 8, every input and output has a batch axis in front.
Values scan_batch(const OnnxNode& node, const Values& inputs, size_t states) {
  const auto scan_sample = [&](const Value& index, const Values&) {
    Values sample;
    for (const Value& x : inputs) sample.push_back(slice_at(x, index, false));
    return Iteration{.outputs = scan_inputs(node, sample, states, node.integers("directions"))};
  };
  return import_loop(node, {.count = inputs.back().size(0), .body = scan_sample});
}

}  // namespace

DEFINE_IMPORT(If) {
  const Value condition = as_condition(node.input());
  const std::array graphs{&node.graph("else_branch"), &node.graph("then_branch")};
  if (condition.is_constant()) return node.run(*graphs[condition.integer() != 0 ? 1 : 0], {});

  const auto build = [&](size_t side) { return Branch([&] { return node.run(*graphs[side], {}); }); };
  Scope& trial = Scope::current().add_inner();
  std::array<std::optional<Branch>, 2> branches;
  std::array<Trial, 2> trials{};
  for (const size_t side : {1, 0}) trials[side] = node.attempt([&] { branches[side] = build(side); });
  if (branches[0] && branches[1]) return if_else(condition, *branches[1], *branches[0]);
  trial.discard();

  // A branch that is invalid for these shapes fails in ONNX too, but only in a run that takes it.
  const size_t valid = branches[1] ? 1 : 0;
  if (branches[valid] && trials[1 - valid] == Trial::shapes_mismatch) {
    const Value is_taken = valid == 1 ? condition : make(Op::LOGICAL_NOT, {condition});
    Values results = node.run(*graphs[valid], {});
    for (Value& result : results) result = only_if(is_taken, result);
    return results;
  }
  build(trials[1] == Trial::failed ? 1 : 0);  // reports the nodes that failed
  fail("a branch cannot be converted");
}

DEFINE_IMPORT(Loop) {
  const Value limit = node.optional_input(0), starts = node.optional_input(1);
  require(limit || starts, "it never ends");
  Loop loop{.starts = starts ? as_condition(starts) : Value(), .state = node.inputs(2)};
  if (limit) loop.count = cast(clamp(reshape(limit, {1}), 0, INT32_MAX), DType::INT32).as_sizes().front();
  const onnx::StoredGraph& body = node.graph("body");
  // Some exporters declare the index and the condition as vectors.
  const auto as_argument = [&](const Value& x, size_t port) {
    return port < body.inputs.size() && body.inputs[port].shape && body.inputs[port].shape->size() == 1 ? widen(x, 1)
                                                                                                        : x;
  };
  loop.body = [&](const Value& index, Values state) {
    const size_t states = state.size();
    state.insert(state.begin(), {as_argument(cast(index, DType::INT64), 0), as_argument(scalar(1, DType::BOOL), 1)});
    const Values outputs = node.run(body, state);
    Iteration iteration = iteration_of(outputs, 1, states);
    iteration.goes_on = as_condition(outputs.front());
    require(starts || (iteration.goes_on.is_constant() && iteration.goes_on.integer() != 0),
            "its body computes a condition but it has no condition input, and runtimes disagree on what that means");
    return iteration;
  };
  return import_loop(node, loop);
}

DEFINE_IMPORT(Scan) {
  Values inputs = node.inputs(node.opset() < 9 ? 1 : 0);
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(inputs), "its num_scan_inputs is ", scanned);
  const size_t states = inputs.size() - scanned;
  if (node.opset() < 9) return scan_batch(node, inputs, states);
  const Integers input_axes = node.integers("scan_input_axes"), output_axes = node.integers("scan_output_axes");
  for (size_t i = states; i < inputs.size(); ++i)
    inputs[i] = move_axis(inputs[i], entry_or_zero(input_axes, i - states), 0);
  Values results = scan_inputs(node, inputs, states, node.integers("scan_input_directions"));
  for (size_t i = states; i < results.size(); ++i)
    results[i] = move_axis(results[i], 0, entry_or_zero(output_axes, i - states));
  return results;
}

}  // namespace opfit::importer

#include "transforms/simplify/calls.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "transforms/patterns.hpp"
#include "transforms/shapes/propagation.hpp"

namespace opfit::transforms {
namespace {

constexpr int max_iterations = 1024;
constexpr size_t max_inlined_operators = 100'000;
constexpr int max_inlining_rounds = 32;

// Copies subgraphs into the caller's graph. The builder infers each copy's shapes afresh, and folds constants.
class Inliner {
 public:
  explicit Inliner(Builder& b) : b_(b) {}

  Tensors call(int64_t subgraph, const Tensors& arguments) {
    return within([&] { return cat("subgraph ", subgraph); }, [&] { return call(b_.callee(subgraph), arguments); });
  }

  Tensors call(const Graph& callee, const Tensors& arguments) {
    require(arguments.size() == callee.inputs().size(), "it has another number of inputs");
    require((operators_ += callee.nodes().size()) <= max_inlined_operators, "it would take over ",
            max_inlined_operators, " operators");
    values_.clear();
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Tensor* parameter = callee.inputs()[i];
      require(arguments[i] != nullptr && arguments[i]->dtype() == parameter->dtype() &&
                  (arguments[i]->quant() == parameter->quant() || is_float(parameter->dtype())),
              "input ", i, " has another type");
      values_[parameter] = arguments[i];
    }
    for (const Node& node : callee.nodes()) copy(node);
    return values_of(callee.outputs());
  }

 private:
  void copy(const Node& node) {
    const bool is_pure = !ops::may_have_effects(node) || ops::passes_operands_to_callee(node);
    if (!is_pure || node.outputs().empty() || !node.intermediates.empty()) fail(node.label(), " cannot be copied");
    std::vector<Result> results;
    for (const Tensor* output : node.outputs())
      results.push_back(has_known_rank(*output) ? Result::like(output).shaped(open_shape(output))
                                                : Result::like(output));
    const Tensors outputs = b_.make_all(node, values_of(node.inputs()), results);
    if (Node* made = outputs[0]->producer()) made->version = std::max(made->version, node.version);
    for (size_t i = 0; i < outputs.size(); ++i) values_[node.output(i)] = outputs[i];
  }

  Tensors values_of(Tensors tensors) {
    for (Tensor*& tensor : tensors) {
      if (tensor == nullptr) continue;
      const auto found = values_.find(tensor);
      tensor = found != values_.end() ? found->second : constant_for(tensor);
    }
    return tensors;
  }

  Tensor* constant_for(const Tensor* tensor) {
    if (!tensor->is_constant() || (tensor->annotations && tensor->annotations->encodes_data()))
      fail(in_quotes(tensor->name), " is not a plain constant");
    Tensor*& copy = constants_[tensor];
    return copy = copy != nullptr ? copy : b_.constant(tensor->value());
  }

  Builder& b_;
  std::unordered_map<const Tensor*, Tensor*> values_;
  std::unordered_map<const Tensor*, Tensor*> constants_;  // shared by all iterations
  size_t operators_ = 0;
};

bool known_truth(const Tensors& condition) {
  require(condition.size() == 1 && condition[0] != nullptr && condition[0]->is_plain_constant(),
          "its condition is computed");
  return condition[0]->value().integer() != 0;
}

// For SLICE(CONCATENATION(rows, block)), or the reverse, where the block pushes out as many rows: the CONCATENATION.
const Node* pushing_concatenation(const Tensor* x, bool at_front) {
  const Node* slice = x->producer();
  const Node* both = slice != nullptr && slice->op == Op::SLICE ? slice->input()->producer() : nullptr;
  if (both == nullptr || both->op != Op::CONCATENATION || both->inputs().size() != 2 || both->options[opt::axis] != 0 ||
      both->options.activation() != Activation::NONE || both->input(0)->quant() != both->input(1)->quant() ||
      both->output()->quant() != x->quant() || !has_known_shape(*x) || !has_known_input_shapes(*both) ||
      both->input(at_front ? 1 : 0)->type != x->type || !slice->input(In::begin)->is_plain_constant())
    return nullptr;
  const Dim first = at_front ? 0 : both->input(1)->shape()[0];
  return slice->input(In::begin)->value().integers().at(0) == first ? both : nullptr;
}

// An imported loop stacks its outputs by such pushes. Unrolled, they are one CONCATENATION of the rows that remain.
Tensor* without_pushes(Builder& b, Tensor* stack) {
  const bool at_front = pushing_concatenation(stack, true) != nullptr;
  if (pushing_concatenation(stack, at_front) == nullptr) return stack;
  Tensors parts;
  Tensor* rows = stack;
  for (Dim missing = stack->shape()[0]; missing > 0; missing -= parts.back()->shape()[0]) {
    const Node* both = pushing_concatenation(rows, at_front);
    Tensor* block = both != nullptr ? both->input(at_front ? 0 : 1) : rows;
    const Dim kept = std::min(missing, block->shape()[0]);
    parts.push_back(b.slice(block, 0, at_front ? 0 : block->shape()[0] - kept, kept));
    if (both != nullptr) rows = both->input(at_front ? 1 : 0);
  }
  if (!at_front) std::ranges::reverse(parts);
  return b.concatenate(parts, 0);
}

// Visits the subgraphs that can run: those that nothing called, and what they call now.
std::vector<bool> visit_live_subgraphs(const Model& model, const std::function<void(size_t)>& visit) {
  std::vector<bool> is_live(model.subgraphs.size());
  std::vector<size_t> pending;
  const auto reach = [&](size_t index) {
    if (index >= is_live.size() || is_live[index]) return;
    is_live[index] = true;
    pending.push_back(index);
  };
  reach(0);
  for (const Signature& signature : model.signatures) reach(signature.subgraph);
  for (size_t i = 0; i < is_live.size(); ++i)
    if (!model.subgraphs[i].is_callee) reach(i);
  for (size_t next = 0; next < pending.size();) {
    const size_t subgraph = pending[next++];
    visit(subgraph);
    for (const Node& node : model.subgraphs[subgraph].nodes()) {
      std::ranges::for_each(ops::called_subgraphs(node), reach);
      if (node.options.has(opt::branch_subgraph_indices))
        std::ranges::for_each(node.options[opt::branch_subgraph_indices], reach);
      if (node.options.has(opt::subgraph)) reach(node.options[opt::subgraph]);
    }
  }
  return is_live;
}

void mark_callees(Model& model) {
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      for (const size_t index : ops::called_subgraphs(node))
        if (index < model.subgraphs.size()) model.subgraphs[index].is_callee = true;
}

// True if it inlined any. `budget` counts down the tensors that the whole model may still gain.
bool inline_once(PassContext& context, const KeepsCall& keeps, Dim& budget) {
  bool changed = false;
  visit_live_subgraphs(context.model, [&](size_t subgraph) {
    for (Node* node : node_list(context.model.subgraphs[subgraph])) {
      if (budget <= 0 || node->is_detached() || !ops::passes_operands_to_callee(*node) || keeps(*node)) continue;
      Rewriter& rewriter = context.rewriter(subgraph);
      const size_t tensors = rewriter.graph().tensors().size();
      const Outcome outcome = rewriter.attempt(inlining_patterns(), *node).outcome;
      rewriter.editor().commit();
      budget -= static_cast<Dim>(rewriter.graph().tensors().size() - tensors);
      changed |= outcome.applied;
      if (!outcome.applied) context.obstacles[node] = cat("it cannot be inlined: ", outcome.reason);
    }
  });
  return changed;
}

DEFINE_PATTERN(inline_composite, "Replaces STABLEHLO_COMPOSITE with its decomposition",
               .ops = {Op::STABLEHLO_COMPOSITE}) {
  return b.replace(Inliner(b).call(node.options[opt::decomposition_subgraph_index], node.inputs()));
}

DEFINE_PATTERN(inline_branch, "Replaces an IF whose condition is constant with the branch that it takes",
               .ops = {Op::IF}) {
  const auto branch = known_truth({node.input()}) ? opt::then_subgraph_index : opt::else_subgraph_index;
  return b.replace(Inliner(b).call(node.options[branch], {node.inputs().begin() + 1, node.inputs().end()}));
}

DEFINE_PATTERN(unroll_loop, "Unrolls a WHILE whose count is known, up to 1,024 iterations", .ops = {Op::WHILE}) {
  if (!has_known_input_shapes(node)) throw DynamicShapeError("its shapes are dynamic");
  Inliner inliner(b);
  Tensors values = node.inputs();
  for (int count = 0; known_truth(inliner.call(node.options[opt::cond_subgraph_index], values)); ++count) {
    if (count == max_iterations) return decline("it runs more than ", max_iterations, " times");
    values = inliner.call(node.options[opt::body_subgraph_index], values);
  }
  for (Tensor*& value : values) value = without_pushes(b, value);
  return b.replace(values);
}

}  // namespace

Tensors inlined(Builder& b, const Graph& callee, const Tensors& arguments) {
  return Inliner(b).call(callee, arguments);
}

const Patterns& inlining_patterns() {
  static const Patterns patterns{&inline_composite(), &inline_branch(), &unroll_loop()};
  return patterns;
}

void inline_calls(PassContext& context, const KeepsCall& keeps) {
  if (context.model.subgraphs.size() == 1) return;
  mark_callees(context.model);
  auto budget = static_cast<Dim>(4 * max_inlined_operators + 16 * context.model.operator_count());
  for (int round = 0; round < max_inlining_rounds && inline_once(context, keeps, budget); ++round) {
    drop_unused_subgraphs(context);
    propagate_shapes(context, {});
  }
}

bool has_litert_kernel(const Node& call) {
  return call.op == Op::STABLEHLO_COMPOSITE && call.options[opt::name].starts_with("odml.");
}

void drop_unused_subgraphs(PassContext& context) {
  std::vector<bool> is_dead = visit_live_subgraphs(context.model, [](size_t) {});
  is_dead.flip();
  context.drop_subgraphs(is_dead);
}

}  // namespace opfit::transforms

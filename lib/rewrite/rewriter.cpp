#include "rewrite/rewriter.hpp"

#include <algorithm>

#include "ir/entry_point.hpp"
#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/folding.hpp"

namespace opfit {
namespace {

// The node's inputs, with the stored weights in place of a DEQUANTIZE or DENSIFY of them.
Tensors stored_inputs(const Node& node) {
  Tensors inputs = node.inputs();
  std::erase(inputs, nullptr);
  for (Tensor*& input : inputs)
    while (input->producer() != nullptr && is_stored_weight(input)) input = input->producer()->input();
  return inputs;
}

// A rewrite may carry over a constant that the format loses, but must not bring in the first.
bool adds_lost_constant(const FloatFormat& format, const Tensors& old_inputs, const std::vector<Node*>& made,
                        size_t first_new) {
  const auto is_lost = [&](const Tensor* x) { return format.loses(*x); };
  const auto is_new_and_lost = [&](const Tensor* x) { return x != nullptr && x->id() >= first_new && is_lost(x); };
  const auto reads_one = [&](const Node* node) { return std::ranges::any_of(node->inputs(), is_new_and_lost); };
  return std::ranges::any_of(made, reads_one) && std::ranges::none_of(old_inputs, is_lost);
}

}  // namespace

std::vector<Node*> users_to_revisit(const Node& node) {
  constexpr size_t max_inputs = 256;
  std::vector<Node*> users;
  for (const Tensor* output : node.outputs())
    for (const Use& use : output->uses())
      if (use.node->inputs().size() <= max_inputs) users.push_back(use.node);
  return users;
}

bool is_custom_named(const Node& node, const std::string& name) {
  return node.op == Op::CUSTOM && !name.empty() &&
         (node.custom->name == name || node.custom->name == "Flex" + name || node.custom->kind == name);
}

bool Policy::keeps(const Node& node) const {
  return std::ranges::any_of(kept_custom, [&](const std::string& name) { return is_custom_named(node, name); });
}

// A pattern can reach further back than its node's inputs, as one that undoes a pooling does.
const Tensor* Rewriter::infinite_operand(const Node& replaced, const std::vector<Node*>& made, size_t first_new) {
  std::vector<const Node*> readers(made.begin(), made.end());
  readers.push_back(&replaced);
  for (const Node* reader : readers)
    for (const Tensor* input : ops::value_inputs(*reader)) {
      const bool is_own = input->id() >= first_new || std::ranges::count(replaced.outputs(), input) > 0;
      if (!is_own && is_float(input->dtype()) && ranges_.may_be_infinite(input)) return input;
    }
  return nullptr;
}

Attempt Rewriter::attempt(const Pattern& pattern, Node& node, bool allows_infinities) {
  if (!pattern.concerns(node) || policy_.keeps(node)) return {};
  const Mark before = mark();
  Builder builder(editor_, &node, pattern.name);
  Attempt result;
  const bool needs_finite = pattern.exactness == Exactness::finite_inputs && !allows_infinities;
  const size_t first_new = graph().tensors().size();
  try {
    // Before the rewrite, which can remove the inputs' producers.
    if (needs_finite) infinite_operand(node, {}, first_new);
    if (!pattern.is_universal()) ops::check_node(node);
    const FloatFormat& format = policy_.float_format;
    // The constants of an inlined subgraph are the model's own.
    const bool checks_constants = format.is_narrow() && ops::called_subgraphs(node).empty();
    const Tensors old_inputs = checks_constants ? stored_inputs(node) : Tensors();
    result.outcome = pattern.apply(node, builder);
    if (checks_constants && result.outcome.applied && adds_lost_constant(format, old_inputs, builder.made(), first_new))
      result.outcome = decline("it needs a constant outside the range of ", format.dtype);
    if (needs_finite && result.outcome.applied)
      if (const Tensor* infinite = infinite_operand(node, builder.made(), first_new))
        result.outcome = policy_.is_exact()
                             ? decline(in_quotes(infinite->name), " can be infinite, which --exact must allow for")
                             : decline("the model can make ", in_quotes(infinite->name), " infinite");
  } catch (const DynamicShapeError& error) {
    result.outcome = decline(error.what(), editor_.model != nullptr ? input_shape_advice(*editor_.model) : "");
  } catch (const Error& error) {  // a fault of the model; a programmer's error is a std::logic_error, and passes
    result.outcome = decline(error.what());
  }
  if (result.outcome.applied && pattern.exactness > policy_.least) {
    result.outcome = decline(
        pattern.exactness == Exactness::approximate ? "it is approximate" : "it is accurate only within rounding",
        ", which --exact rules out");
    result.outcome.is_inexact = true;
  }
  if (!result.outcome.applied) {
    roll_back(before);
    return result;
  }
  result.made = builder.made();
  record(pattern, node, result.made);
  return result;
}

void Rewriter::record(const Pattern& pattern, const Node& replaced, const std::vector<Node*>& made) {
  Rewrite& rewrite = record_.emplace_back(Rewrite{&pattern, subgraph_, replaced.origin.node, replaced.label()});
  for (const Node* node : made) rewrite.made.push_back(node->op_name());
  is_clean_ = false;
}

Attempt Rewriter::attempt(const Patterns& patterns, Node& node, bool allows_infinities) {
  std::vector<std::string> reasons;
  for (const Pattern* pattern : patterns) {
    Attempt result = attempt(*pattern, node, allows_infinities);
    if (result.outcome.applied) return result;
    if (!result.outcome.reason.empty() && std::ranges::count(reasons, result.outcome.reason) == 0)
      reasons.push_back(result.outcome.reason);
  }
  return {decline(join(reasons, "; "))};
}

Exactness Rewriter::exactness_since(Mark mark) const {
  Exactness least = Exactness::exact;
  for (const Rewrite& rewrite : std::span(record_).subspan(mark.rewrites))
    least = std::max(least, rewrite.pattern->exactness);
  return least;
}

void Rewriter::roll_back(Mark mark) {
  editor_.roll_back(mark.edits);
  record_.resize(mark.rewrites);
  is_clean_ = mark.was_clean;
}

std::vector<Node*> node_list(Graph& graph) {
  std::vector<Node*> nodes;
  nodes.reserve(graph.nodes().size());
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  return nodes;
}

}  // namespace opfit

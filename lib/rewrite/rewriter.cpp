#include "rewrite/rewriter.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"

namespace opfit::rewrite {

Attempt Rewriter::attempt(const Pattern& pattern, Node& node) {
  if (!pattern.concerns(node)) return {};
  const Mark before = mark();
  Builder builder(editor_, &node, pattern.name);
  Attempt result;
  try {
    result.outcome = pattern.apply(node, builder);
  } catch (const Error& error) {
    result.outcome = decline(error.what());
  }
  if (!result.outcome.applied) {
    roll_back(before);
    return result;
  }
  result.made = builder.made();
  Rewrite& rewrite = record_.emplace_back(Rewrite{&pattern, subgraph_, node.origin.node, node.label()});
  for (const Node* made : result.made) rewrite.made.push_back(made->op_name());
  return result;
}

Attempt Rewriter::attempt(const Patterns& patterns, Node& node) {
  std::vector<std::string> reasons;
  for (const Pattern* pattern : patterns) {
    Attempt result = attempt(*pattern, node);
    if (result.outcome.applied) return result;
    if (!result.outcome.reason.empty() && std::ranges::count(reasons, result.outcome.reason) == 0)
      reasons.push_back(result.outcome.reason);
  }
  return {decline(join(reasons, "; "))};
}

void Rewriter::roll_back(Mark mark) {
  editor_.roll_back(mark.edits);
  record_.resize(mark.rewrites);
}

void validate(const Node& node) {
  const ops::Definition* definition = ops::find_definition(node);
  if (definition == nullptr) return;
  // A tensor without dimensions is a scalar only if the file says that its rank is known.
  const auto is_known = [](const Tensor* input) {
    return input == nullptr || input->is_constant() || (input->is_static() && (input->rank() > 0 || input->has_rank));
  };
  within([&] { return node.label(); },
         [&] {
           ops::check_operands(node, *definition);
           if (std::ranges::all_of(node.inputs(), is_known)) ops::infer_shapes(node);
         });
}

}  // namespace opfit::rewrite

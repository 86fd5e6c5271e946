#include "targets/onert/plain_circle.hpp"

#include "ir/entry_point.hpp"
#include "targets/legalizer.hpp"
#include "targets/target_file.hpp"
#include "transforms/workarounds/dynamic_range.hpp"
#include "transforms/workarounds/read_outputs.hpp"

namespace opfit::targets {
namespace {

// Only these rules are sure to stop onert. It often runs a node that breaks another.
bool is_surely_refused(const Node& node, const Target& onert) {
  constexpr std::array<std::string_view, 6> rules{"operator", "data-type",   "tensor-type",
                                                  "dense",    "shape-input", "quantize-types"};
  return node.op != Op::CUSTOM && std::ranges::any_of(violations_of(node, onert), [&](const Violation& violation) {
           return violation.failure == FailureMode::none && std::ranges::count(rules, violation.rule) > 0;
         });
}

bool is_surely_refused(const Model& model, const Target& onert) {
  return std::ranges::any_of(model.subgraphs, [&](const Graph& graph) {
    return std::ranges::any_of(graph.nodes(), [&](const Node& node) { return is_surely_refused(node, onert); });
  });
}

std::vector<Node*> wrong_nodes(Graph& graph, const Target& onert) {
  std::vector<Node*> nodes = node_list(graph);
  std::erase_if(nodes, [&](const Node* node) { return !fails_on_target(*node, onert); });
  return nodes;
}

void replace_wrong_nodes(PassContext& context, const Target& onert, Exactness limit,
                         const transforms::CleanupScope& scope) {
  Patterns lowerings = onert.lowerings();
  lowerings.insert(lowerings.begin(), &transforms::channel_scales_as_mul());
  std::erase_if(lowerings, [&](const Pattern* pattern) { return pattern->exactness > limit; });
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i) {
    const std::vector<Node*> nodes = wrong_nodes(context.model.subgraphs[i], onert);
    if (nodes.empty() || !Legalizer(context.rewriter(i), onert, lowerings, context.obstacles).legalize(nodes)) continue;
    clean_up(context.rewriter(i), scope);
  }
}

}  // namespace

void avoid_onert_faults(PassContext& context, transforms::CleanupScope scope) {
  const std::shared_ptr<const Target> onert = find_target("onert");
  scope.optimizes = false;
  scope.is_acceptable = [&](const Node& node) { return fits(node, *onert); };
  replace_wrong_nodes(context, *onert, Exactness::finite_inputs, scope);
  if (is_surely_refused(context.model, *onert)) return;

  // Lowerings that change the rounding are used only if onert can run the model at all.
  replace_wrong_nodes(context, *onert, Exactness::within_rounding, scope);
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i) {
    Graph& graph = context.model.subgraphs[i];
    if (std::ranges::any_of(graph.outputs(), [](const Tensor* output) { return transforms::is_read_output(*output); }))
      transforms::copy_read_outputs(context.rewriter(i));
    for (const Node* node : wrong_nodes(graph, *onert))
      context.log.refusals.push_back(
          {cat("onert would compute ", node->label(), " wrongly: ", join(violations_of(*node, *onert), "; "),
               "; write a .tflite file, or try --target onert", input_shape_advice(context.model))});
  }
}

}  // namespace opfit::targets

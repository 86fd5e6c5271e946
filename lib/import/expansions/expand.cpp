#include "import/expansions/expand.hpp"

#include <algorithm>
#include <map>

#include "format/custom/tensorflow_names.hpp"
#include "import/expansions/custom_node.hpp"
#include "import/scope.hpp"
#include "ir/copy.hpp"
#include "ops/operators.hpp"
#include "transforms/shapes/propagation.hpp"
#include "transforms/simplify/calls.hpp"

namespace opfit::importer {
namespace {

struct Expansion {
  Outputs (*build)(const CustomNode&);
  bool rounds = false;
  bool is_tensorflow = true;
};

const std::map<std::string_view, Expansion>& expansions() {
  static const std::map<std::string_view, Expansion> all{
#define TENSORFLOW(name) {#name, {expand_##name}},
#define ROUNDING(name) {#name, {expand_##name, true}},
#define SAME_AS(name, other) {#name, {expand_##other}},
#define MEDIAPIPE(name) {#name, {expand_##name, true, false}},
#include "import/expansions/operators.def"
#undef TENSORFLOW
#undef ROUNDING
#undef SAME_AS
#undef MEDIAPIPE
  };
  return all;
}

const Expansion* expansion_of(const Node& node) {
  if (node.op != Op::CUSTOM || !node.custom->kind.empty()) return nullptr;
  const std::string_view name = node.custom->name;
  const auto found = expansions().find(name.substr(name.starts_with("Flex") ? 4 : 0));
  return found != expansions().end() ? &found->second : nullptr;
}

format::Attributes attributes_of(const Node& node, const Expansion& expansion) {
  if (expansion.is_tensorflow) return format::tensorflow_attributes(node);
  if (!node.custom->options.empty()) return format::flexbuffer_attributes(node.custom->options);
  return format::Attributes([](std::string_view) { return format::Attribute(); });
}

// A model that takes the node's computed inputs, which are added to `arguments`.
Model model_of(const Node& node, const Expansion& expansion, Tensors& arguments) {
  Model model;
  Scope scope(model);
  const Scope::Entered entered(scope);
  Values inputs;
  for (Tensor* x : node.inputs()) {
    require(x != nullptr && has_known_rank(*x), "an input is omitted, or its rank is not known");
    require(!x->type.is_quantized() && bit_width(x->dtype()) >= 8 && computed_type(x->dtype()) == x->dtype(),
            "it works on ", x->type.is_quantized() ? "quantised " : "", x->dtype());
    inputs.push_back(x->is_plain_constant() ? scope.add_stored(x->value()) : scope.add_input(x->type, x->dim_names));
    if (!x->is_plain_constant()) arguments.push_back(x);
  }
  Values results = expansion.build({node, inputs, attributes_of(node, expansion)});
  require(results.size() == node.outputs().size(), "it has ", count_of(node.outputs().size(), "output"));
  for (size_t i = 0; i < results.size(); ++i)
    if (is_integer(results[i].dtype())) results[i] = cast(results[i], node.output(i)->dtype());
  scope.finish(results);
  for (const Node& made : model.main().nodes())
    if (const std::string missing = ops::missing_support(made); !missing.empty()) fail("LiteRT has no ", missing);
  return model;
}

Outcome expand(const Node& node, Builder& b) {
  Tensors arguments;
  const Model model = model_of(node, *expansion_of(node), arguments);
  return b.replace(transforms::inlined(b, model.main(), arguments));
}

const Pattern exact_expansion{
    .name = "expand-operator", .summary = "Writes a TensorFlow operator in builtins", .apply = expand};
const Pattern rounding_expansion{.name = "expand-formula",
                                 .summary = "Writes a TensorFlow or MediaPipe operator's formula in builtins",
                                 .exactness = Exactness::within_rounding,
                                 .apply = expand};

// The reasons why the others stay.
std::map<Node*, std::string> expand_all(PassContext& context) {
  std::map<Node*, std::string> reasons;
  for (size_t subgraph = 0; subgraph < context.model.subgraphs.size(); ++subgraph)
    for (Node* node : node_list(context.model.subgraphs[subgraph])) {
      if (node->is_detached() || expansion_of(*node) == nullptr || context.policy.keeps(*node)) continue;
      Rewriter& rewriter = context.rewriter(subgraph);
      const Pattern& pattern = expansion_of(*node)->rounds ? rounding_expansion : exact_expansion;
      if (const Outcome outcome = rewriter.attempt(pattern, *node).outcome; !outcome.applied)
        reasons[node] = outcome.reason;
      rewriter.editor().commit();
    }
  return reasons;
}

}  // namespace

bool has_expansions(const Model& model) {
  return std::ranges::any_of(model.subgraphs, [](const Graph& graph) {
    return std::ranges::any_of(graph.nodes(), [](const Node& node) { return expansion_of(node) != nullptr; });
  });
}

void expand_custom_ops(PassContext& context, const std::vector<InputShape>& shapes) {
  std::map<Node*, std::string> reasons = expand_all(context);
  // Each operator that goes lets the sizes reach further.
  for (size_t before = SIZE_MAX; !shapes.empty() && !reasons.empty() && reasons.size() < before;) {
    before = reasons.size();
    transforms::propagate_shapes(context, shapes);
    reasons = expand_all(context);
  }
  for (const auto& [node, reason] : reasons) {
    const auto custom = std::make_shared<CustomOperator>(*node->custom);
    custom->fault = reason;
    node->custom = custom;
  }
}

Model expanded(const Model& model) {
  Model copy = clone(model);
  PassContext context(copy, {});
  expand_all(context);
  return copy;
}

std::string expansion_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, expansion] : expansions())
    if (expansion.is_tensorflow) names.push_back(name);
  return join(names);
}

}  // namespace opfit::importer

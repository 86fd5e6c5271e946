#include "pipeline/transform.hpp"

#include <algorithm>
#include <map>

#include "rewrite/builder.hpp"
#include "rewrite/cleanup.hpp"
#include "rewrite/freezing.hpp"
#include "rewrite/shapes.hpp"

namespace opfit {
namespace {

bool goes_by(const Node& node, const std::string& name) {
  return node.op == Op::CUSTOM && !name.empty() && (node.custom->name == name || node.custom->kind == name);
}

// Gives the inputs their shapes, and returns those of them whose fixed dimensions changed.
Tensors apply_input_shapes(Model& model, const std::vector<InputShape>& shapes) {
  const EntryPoint entry = EntryPoint::of(model);
  Tensors resized;
  for (const InputShape& given : shapes) {
    Tensor* input = input_for(given, entry);
    const auto allows = [](Dim stored, Dim size) { return stored == dynamic_dim || stored == size; };
    if (!std::ranges::equal(rewrite::open_shape(input), given.shape, allows)) resized.push_back(input);
    resize_input(given, entry);
  }
  return resized;
}

class Transformer {
 public:
  Transformer(Model& model, const TransformOptions& options) : model_(model), options_(options) {}

  Transformation run() {
    warn_of_custom_names();
    const Tensors resized = apply_input_shapes(model_, options_.input_shapes);
    for (size_t i = 0; i < model_.subgraphs.size(); ++i) transform_subgraph(i, i == 0 ? resized : Tensors{});
    std::ranges::stable_sort(result_.rewrites, {},
                             [](const rewrite::Rewrite& r) { return std::pair(r.subgraph, r.original_node); });
    return std::move(result_);
  }

 private:
  bool is_kept(const Node& node) const {
    return std::ranges::any_of(options_.kept_custom, [&](const std::string& name) { return goes_by(node, name); });
  }

  bool is_rewritable(const Node& node) const {
    return node.op == Op::CUSTOM && !is_kept(node) &&
           std::ranges::any_of(options_.custom_patterns, [&](const rewrite::Pattern* p) { return p->concerns(node); });
  }

  void warn_of_custom_names() {
    std::map<std::string, size_t> unknown;
    std::vector<std::string> absent = options_.kept_custom;
    for (const Graph& graph : model_.subgraphs)
      for (const Node& node : graph.nodes()) {
        if (node.op == Op::CUSTOM && node.custom->kind.empty() && !is_kept(node)) ++unknown[node.custom->name];
        std::erase_if(absent, [&](const std::string& name) { return goes_by(node, name); });
      }
    for (const auto& [name, count] : unknown)
      result_.warnings.push_back(
          cat("the custom operator ", in_quotes(name), " is unknown, and is kept (", count_of(count, "node"), ")"));
    for (const std::string& name : absent)
      result_.warnings.push_back(cat("there is no custom operator ", in_quotes(name), " to keep"));
  }

  void transform_subgraph(size_t index, const Tensors& resized) {
    Graph& graph = model_.subgraphs[index];
    const bool whole_graph = index == 0 && !options_.input_shapes.empty();
    if (!whole_graph && std::ranges::none_of(graph.nodes(), [&](const Node& node) { return is_rewritable(node); }))
      return;

    rewrite::Rewriter rewriter(graph, index, result_.rewrites);
    if (whole_graph)
      rewrite::freeze_shapes(rewriter, resized);
    else
      rewrite::correct_shapes(graph);
    rewrite_custom_operators(rewriter);
    rewrite::clean_up(rewriter, {.whole_graph = whole_graph});
  }

  // From the end, so that a pooling whose unpooling no longer needs its indices is seen not to need them.
  void rewrite_custom_operators(rewrite::Rewriter& rewriter) {
    std::vector<Node*> nodes = rewrite::node_list(rewriter.graph());
    std::erase_if(nodes, [&](const Node* node) { return !is_rewritable(*node); });
    for (const Node* node : nodes) within([&] { return node->label(); }, [&] { rewrite::check_node(*node); });
    std::ranges::reverse(nodes);
    for (Node* node : nodes) {
      if (node->is_detached()) continue;
      const rewrite::Outcome outcome = rewriter.attempt(options_.custom_patterns, *node).outcome;
      if (!outcome.applied)
        result_.warnings.push_back(cat(node->label(), " stays a custom operator: ", outcome.reason));
      rewriter.editor().commit();
    }
  }

  Model& model_;
  const TransformOptions& options_;
  Transformation result_;
};

}  // namespace

Transformation transform(Model& model, const TransformOptions& options) { return Transformer(model, options).run(); }

}  // namespace opfit

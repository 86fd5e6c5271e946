#include "transforms/shapes/propagation.hpp"

#include <algorithm>

#include "rewrite/stale_shapes.hpp"
#include "transforms/engine.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Whether the outputs' shapes are now known. Only `strictly` is an invalid node an Error.
bool settle_outputs(const Node& node, bool strictly) {
  try {
    return has_known_input_shapes(node) && ops::infer_outputs(node);
  } catch (const Error& error) {
    if (strictly) fail(node.label(), ": ", error.what());
    return false;
  }
}

void propagate_in_graph(Rewriter& rewriter, const Tensors& resized) {
  std::unordered_set<const Tensor*> changed(resized.begin(), resized.end());
  for (Node* node : node_list(rewriter.graph())) {
    if (node->is_detached()) continue;
    const bool is_affected =
        std::ranges::any_of(node->inputs(), [&](const Tensor* input) { return changed.contains(input); });
    const bool was_dynamic = !std::ranges::all_of(node->outputs(), &Tensor::is_static);
    const bool is_settled = settle_outputs(*node, is_affected || was_dynamic);
    if (is_affected) changed.insert(node->outputs().begin(), node->outputs().end());
    if (is_affected && !is_settled)
      for (Tensor* output : node->outputs()) output->signature = Shape(output->shape().size(), dynamic_dim);

    // A constant that takes a tensor's place is a change to the nodes that read it.
    std::vector<Use> readers;
    for (const Tensor* output : node->outputs())
      readers.insert(readers.end(), output->uses().begin(), output->uses().end());
    // Arithmetic on shapes is small. Other folding waits for the clean-up, which knows what a target accepts.
    const auto is_small = [](const Tensor* output) {
      const bool holds_sizes = output->dtype() == DType::INT32 || output->dtype() == DType::INT64;
      return output->shape().elements() <= 16 && (holds_sizes || !output->is_exposed());
    };
    if (is_settled && std::ranges::all_of(node->outputs(), is_small) &&
        rewriter.attempt(fold_constants(), *node).outcome.applied && is_affected)
      for (const Use& reader : readers) changed.insert(reader.node->inputs()[reader.operand]);
    rewriter.editor().commit();
  }
}

// Gives the inputs their shapes, and returns those of them whose fixed dimensions changed.
Tensors apply_input_shapes(Model& model, const std::vector<InputShape>& shapes) {
  const EntryPoint entry = EntryPoint::of(model);
  Tensors resized;
  for (const InputShape& given : shapes) {
    Tensor* input = input_for(given, entry);
    const auto allows = [](Dim stored, Dim size) { return stored == dynamic_dim || stored == size; };
    if (!std::ranges::equal(open_shape(input), given.shape, allows)) resized.push_back(input);
    resize_input(given, entry);
  }
  return resized;
}

}  // namespace

Pass propagate_shapes(std::vector<InputShape> shapes) {
  return {"propagate-shapes", [shapes = std::move(shapes)](PassContext& context) {
            context.correct_stale_shapes();
            const Tensors resized = apply_input_shapes(context.model, shapes);
            if (!resized.empty()) correct_shapes(context.model, resized);
            for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
              propagate_in_graph(context.rewriter(i), i == 0 ? resized : Tensors{});
          }};
}

}  // namespace opfit::transforms

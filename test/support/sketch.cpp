#include "support/sketch.hpp"

#include <algorithm>

namespace opfit::test {

Sketch::Sketch(Model& model) : SketchEditor{Editor(model.subgraphs.emplace_back())}, Builder(editor), model_(model) {}

Tensor* Sketch::input(Type type) {
  Tensor* tensor = graph().add_tensor(cat("in", graph().inputs().size()), std::move(type));
  tensor->has_rank = true;
  if (std::ranges::count(tensor->shape(), dynamic_dim) > 0) tensor->set_signature(tensor->shape());
  std::ranges::replace(tensor->type.shape, dynamic_dim, Dim{1});
  graph().add_input(tensor);
  return tensor;
}

void Sketch::output(const Tensors& tensors) {
  for (Tensor* tensor : tensors) {
    if (!tensor->is_input() && !tensor->is_exposed()) tensor->name = cat("out", graph().outputs().size());
    graph().add_output(tensor);
  }
}

Tensors Sketch::custom(std::string_view kind, Options options, const Tensors& inputs,
                       const std::vector<Result>& results) {
  const CustomOperator known{.name = std::string(kind), .kind = std::string(kind)};
  return make_all({.op = Op::CUSTOM, .options = std::move(options), .custom = std::make_shared<CustomOperator>(known)},
                  inputs, results);
}

std::string operator_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) names.push_back(node.op_name());
  return join(names, " ");
}

}  // namespace opfit::test

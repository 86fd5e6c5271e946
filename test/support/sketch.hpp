#pragma once

#include "ir/model.hpp"
#include "rewrite/builder.hpp"

namespace opfit::test {

// A base of its own, so that it exists before the builder that refers to it.
struct SketchEditor {
  Editor editor;
};

// Builds a new subgraph of a model with the patterns' own builder.
class Sketch : private SketchEditor, public Builder {
 public:
  explicit Sketch(Model& model);

  // `dynamic_dim` in the shape makes a dimension dynamic.
  Tensor* input(Type type);
  void output(const Tensors& tensors);
  void output(Tensor* tensor) { output(Tensors{tensor}); }
  // A custom operator that the program knows, by its decoded options.
  Tensors custom(std::string_view kind, Options options, const Tensors& inputs, const std::vector<Result>& results);
  Graph& graph() { return editor.graph(); }
  // Starts the model's next subgraph.
  Sketch subgraph() { return Sketch(model_); }
  Model& model() { return model_; }

 private:
  Model& model_;
};

// The names of a graph's operators in order, as in "RESHAPE ARG_MAX".
std::string operator_names(const Graph& graph);

}  // namespace opfit::test

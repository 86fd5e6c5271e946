#pragma once

#include <deque>

#include "ir/entry_point.hpp"
#include "runtime/interpreter.hpp"

namespace opfit {

// Runs any entry point of a model. They share the model's state, as they do in an application.
class ModelRunner {
 public:
  ModelRunner(const Model& model, const ops::RunSettings& settings) : model_(model), settings_(settings) {}

  std::vector<Array> run(const EntryPoint& entry, const std::vector<Array>& inputs,
                         const runtime::Observer& observer = {});

  // Takes a batch that differs from the model's own, and runs it in pieces of the model's size, each with its own
  // state. The results are put together in the `shapes` that a model for the whole batch gives.
  std::vector<Array> run_in_pieces(const EntryPoint& entry, const std::vector<Array>& inputs,
                                   const std::vector<Shape>& shapes, const runtime::Observer& observer = {});

  void reset_state() { interpreters_.clear(); }

 private:
  runtime::Interpreter& interpreter(size_t piece, size_t subgraph);

  const Model& model_;
  ops::RunSettings settings_;
  std::deque<runtime::Interpreter> interpreters_;
};

}  // namespace opfit

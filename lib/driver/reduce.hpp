#pragma once

#include "base/process.hpp"
#include "evaluate/photos.hpp"
#include "ir/model.hpp"
#include "ops/planner.hpp"
#include "transforms/shapes/input_shapes.hpp"

namespace opfit {

struct ReduceOptions {
  // In its words, {model} or {} stands for the candidate's path, and {input} for that of its inputs, an .npz. Without
  // either of the first two, the candidate's path comes last.
  std::vector<std::string> command;
  double timeout = 60;  // in seconds, for each run
  std::vector<std::string> input_files;
  Normalization normalization;
  ops::RunSettings settings;
  std::function<void(size_t operators, size_t runs)> on_progress;
  std::string signature;
  std::vector<InputShape> input_shapes;  // for an ONNX model
};

struct Reduction {
  size_t operators_before = 0;
  std::vector<std::string> operators;  // that are left
  Ending failure;
  size_t runs = 0;
  std::vector<std::string> warnings;
};

// Where the inputs of a reduced model go.
std::string inputs_path_for(const std::string& output);

// Finds a part of the main subgraph on which the command fails in the same way as on the whole, and from which no
// single operator can be taken (delta debugging). Writes it, and its inputs.
Reduction reduce_file(const std::string& input, const std::string& output, const ReduceOptions& options);

}  // namespace opfit

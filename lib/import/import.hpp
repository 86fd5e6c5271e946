#pragma once

#include "ir/model.hpp"
#include "transforms/shapes/input_shapes.hpp"

namespace opfit::importer {

struct Source {
  Bytes file;
  std::string path;  // for external data; empty if the model is not from a file
  std::vector<InputShape> input_shapes;
};

// The same mathematics in builtins and opfit's known custom operators, with ONNX's inputs and outputs. Every image
// operator stands between two TRANSPOSEs, for later passes to cancel. A model that cannot be imported whole is an Error
// that lists the reasons.
Model import_onnx(const Source& source);

}  // namespace opfit::importer

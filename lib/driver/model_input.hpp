#pragma once

#include "import/import.hpp"

namespace opfit {

// Reads a TFLite, Circle or ONNX model, told from its contents. An ONNX model comes back in LiteRT's builtins, and its
// dynamic axes have the sizes that the source gives.
Model read_any_model(const importer::Source& source);

}  // namespace opfit

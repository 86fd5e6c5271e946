#pragma once

#include "report/results.hpp"
#include "transforms/shapes/input_shapes.hpp"

// Reads TFLite, Circle and ONNX models, told from their contents. An ONNX model comes back in LiteRT's builtins.
namespace opfit {

struct ModelFile {
  std::string name;  // for messages
  Bytes bytes;
  std::string path;  // beside which external data lies; empty for a model in memory or from a stream

  // The path may go on into a bundle, as in "face.task/face_detector.tflite".
  static ModelFile read(const std::string& path);
};

// Such a path for each model in the bundle. None if the file is no bundle, or cannot be read.
std::vector<std::string> models_in_bundle(const std::string& path);
// The file on disk that holds the model.
std::string file_holding(const std::string& path);

struct InputModel {
  Model model;
  std::optional<ImportRecord> import;  // for ONNX
  size_t file_bytes = 0;
};

// The shapes fix the dynamic axes of an ONNX model, and mean nothing for the others. Errors name the file.
InputModel read_input(const ModelFile& file, const std::vector<InputShape>& shapes = {}, const Policy& policy = {});

// Sizes for an ONNX model whose dynamic axes cannot stay dynamic. None if there is nothing to take them from.
using FallbackShapes = std::function<std::vector<InputShape>()>;
// Those of the arrays that --input names.
FallbackShapes shapes_of_arrays(const std::vector<std::string>& input_files);

// For a model that is to be run or shown. An ONNX file that opfit wrote gets back what its properties hold: the
// ports' scales, the initial state and the declared changes.
Model open_model(const ModelFile& file, const std::vector<InputShape>& shapes = {},
                 const FallbackShapes& fallback = {});

// The same for two that are to be compared. Either's fixed inputs give the other its sizes, if nothing else does.
std::pair<Model, Model> open_models(const ModelFile& first, const ModelFile& second,
                                    const std::vector<InputShape>& shapes, const FallbackShapes& fallback);

}  // namespace opfit

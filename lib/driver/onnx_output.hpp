#pragma once

#include "base/files.hpp"
#include "driver/transform.hpp"
#include "format/onnx/onnx.hpp"

// The steps from a transformed model to ONNX files.
namespace opfit {

std::string weights_path_for(const std::string& output);

// Adds what only an ONNX file changes: the layout of --channels-first, and the rounding of quantised operators.
void declare_onnx_changes(Model& model, const Model& original, const TransformOptions& options);

// `output` names the model's file, beside which weights may go.
onnx::Files serialize_onnx(Model& model, Transformation& done, const std::string& output,
                           const TransformOptions& options);

// Imports the files. With weights, they go through a temporary folder, so that the names in the model are checked too.
Model read_back(const onnx::Files& files, const std::string& output);

// Whole or not at all: the weights take their place first, and go again if the model cannot.
class OnnxFiles {
 public:
  OnnxFiles(const std::string& output, const onnx::Files& files);
  void commit();

 private:
  std::string weights_path_;
  OutputFile model_;
  std::optional<OutputFile> weights_;
};

}  // namespace opfit

#pragma once

#include "base/files.hpp"
#include "driver/transform.hpp"
#include "format/onnx/onnx.hpp"

// The steps from a transformed model to ONNX files.
namespace opfit {

// `output` names the model's file, beside which weights may go.
onnx::Files serialize_onnx(Model& model, Transformation& done, const std::string& output,
                           const TransformOptions& options);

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

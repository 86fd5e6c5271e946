#pragma once

#include "base/files.hpp"
#include "driver/convert.hpp"
#include "format/onnx/onnx.hpp"

// The steps from a transformed model to ONNX files.
namespace opfit {

// Makes the image operators compute channels first, and warns of what ONNX cannot carry.
void lay_out_for_onnx(Model& model, Transformation& done);

// `output` names the model's file, beside which weights may go. This may change the model's inputs.
onnx::Files serialize_onnx(Model& model, Transformation& done, const std::string& output,
                           const ConvertOptions& options);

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

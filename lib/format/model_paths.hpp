#pragma once

#include "ir/model.hpp"

namespace opfit {

// A TFLite or Circle file. Errors name the file. "-" is standard input.
Model load_model(const std::string& path);

// The format that a file's extension stands for, in any letter case.
std::optional<FileFormat> format_of_path(std::string_view path);

// ".circle", ".tflite" or ".onnx".
std::string_view extension_of(FileFormat format);

// A path as messages show it.
std::string shown_path(const std::string& path);

}  // namespace opfit

#include "format/model_paths.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "format/model_file.hpp"

namespace opfit {

Model load_model(const std::string& path) {
  const Bytes file = read_file(path);
  return within([&] { return shown_path(path); }, [&] { return read_model(file); });
}

std::optional<FileFormat> format_of_path(std::string_view path) {
  std::string lower(path);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (lower.ends_with(".circle")) return FileFormat::circle;
  if (lower.ends_with(".tflite") || lower.ends_with(".lite")) return FileFormat::tflite;
  if (lower.ends_with(".onnx")) return FileFormat::onnx;
  return std::nullopt;
}

std::string_view extension_of(FileFormat format) {
  return format == FileFormat::circle ? ".circle" : format == FileFormat::onnx ? ".onnx" : ".tflite";
}

std::string shown_path(const std::string& path) { return path == "-" ? "standard input" : printable(path); }

}  // namespace opfit

#pragma once

#include <set>

#include "format/onnx/reader.hpp"

namespace opfit::onnx {

// What a file says of itself, without importing it. Subgraphs and functions count once each.
struct Summary {
  size_t nodes = 0;
  bool has_float64 = false;
  bool has_float16 = false;  // or bfloat16
  uint32_t fingerprint = 0;  // of the nodes, and of each tensor's first bytes
  std::set<std::string> data_locations;
};
Summary summarize(const StoredModel& model);

// The files that hold a model's external data. None if the path is no regular file, or no ONNX model that parses.
std::vector<std::string> data_files_of(const std::string& path);

}  // namespace opfit::onnx

#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace opfit {

enum class FileFormat : uint8_t { tflite, circle };

struct SignaturePort {
  std::string name;
  Tensor* tensor = nullptr;
};

struct Signature {
  std::string key;
  size_t subgraph = 0;
  std::vector<SignaturePort> inputs;
  std::vector<SignaturePort> outputs;
  std::optional<std::string> deprecated_tag;
};

struct Metadata {
  std::string name;
  Bytes data;
};

// A slice of another file that holds a tensor's data. Only TFLite can express it.
struct ExternalBuffer {
  uint32_t id = 0;
  uint32_t group = 0;
  uint64_t offset = 0;
  uint64_t length = 0;
  std::optional<std::string> packing;
};

// Everything that a model file holds.
struct Model {
  FileFormat source_format = FileFormat::tflite;
  std::optional<std::string> description;
  std::deque<Graph> subgraphs;  // the first is the main one
  std::vector<Signature> signatures;
  std::vector<Metadata> metadata;
  std::vector<Bytes> unnamed_metadata;  // the old `metadata_buffer` list
  std::vector<std::string> external_groups;
  std::vector<ExternalBuffer> external_buffers;
  // The zip of label files that follows the flatbuffer, as an archive that stands alone.
  Bytes appended_zip;
  // Buffers that hold more than their tensor takes. Its data is the start of one, and the whole is written back.
  std::vector<Bytes> oversized_buffers;

  size_t operator_count() const {
    size_t count = 0;
    for (const Graph& graph : subgraphs) count += graph.nodes().size();
    return count;
  }

  Graph& main() { return subgraphs.front(); }
  const Graph& main() const { return subgraphs.front(); }
};

}  // namespace opfit

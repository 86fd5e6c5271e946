#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace opfit {

enum class FileFormat : uint8_t { tflite, circle, onnx };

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

inline constexpr std::string_view default_signature_key = "serving_default";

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

// Bytes that the flatbuffer does not describe, and where they lay in the file that was read.
struct FileRange {
  uint64_t offset = 0;
  Bytes data;
  uint64_t zeros_before = 0;  // these may be padding, or the start of the data
};

// Enough of a subgraph to tell later whether operators were removed, or tensors changed.
struct GraphOutline {
  size_t operators = 0;
  uint64_t tensor_hash = 0;  // of each tensor's position, type, shape and size of data

  static GraphOutline of(const Graph& graph) {
    uint64_t hash = 0;
    const auto mix = [&](uint64_t value) {
      hash = (hash + value + 1) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    };
    for (const Tensor& tensor : graph.tensors()) {
      if (tensor.is_retired()) continue;
      mix(tensor.id());
      mix(static_cast<uint64_t>(tensor.dtype()));
      mix(tensor.data.size());
      mix(tensor.rank());
      for (const Dim size : tensor.shape()) mix(size);
    }
    return {graph.nodes().size(), hash};
  }
};

// Everything that a model file holds.
struct Model {
  FileFormat source_format = FileFormat::tflite;
  std::optional<std::string> description;
  std::deque<Graph> subgraphs;
  std::vector<Signature> signatures;
  std::vector<Metadata> metadata;
  std::vector<Bytes> unnamed_metadata;  // the old `metadata_buffer` list
  std::vector<std::string> external_groups;
  std::vector<ExternalBuffer> external_buffers;
  // The zip of label files that follows the flatbuffer, as an archive that stands alone.
  Bytes appended_zip;
  // Buffers that hold more than their tensor takes. Its data is the start of one, and the whole is written back.
  std::vector<Bytes> oversized_buffers;
  // The code for an NPU, which the options of DISPATCH_OP address by offset. Sorted by offset, then size.
  std::vector<FileRange> bytecode;
  // Whatever else follows the flatbuffer, apart from zeros.
  std::vector<FileRange> unknown_bytes;

  // The subgraphs as the metadata knows them. Empty for a model that was not read from a file.
  std::vector<GraphOutline> outlines_as_read;
  // Set once `model_control_dependencies` is renumbered, because Origins still count operators the old way.
  std::optional<Bytes> control_dependencies_as_read;

  size_t operator_count() const {
    size_t count = 0;
    for (const Graph& graph : subgraphs) count += graph.nodes().size();
    return count;
  }

  // The subgraph that a command means unless it is given a signature: that of `serving_default`, or else the first.
  size_t main_index() const {
    const auto found = std::ranges::find(signatures, default_signature_key, &Signature::key);
    return found != signatures.end() ? found->subgraph : 0;
  }
  Graph& main() { return subgraphs[main_index()]; }
  const Graph& main() const { return subgraphs[main_index()]; }
};

}  // namespace opfit

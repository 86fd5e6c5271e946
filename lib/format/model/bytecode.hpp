#pragma once

#include <map>

#include "format/model/source.hpp"

// A model compiled for an NPU has DISPATCH_OP operators. Their options are a FlexBuffer map that gives the offset and
// size of their bytecode in the file.
namespace opfit::format {

bool is_dispatch_op(const Node& node);

struct BytecodeAddress {
  uint64_t offset = 0;
  uint64_t size = 0;

  auto operator<=>(const BytecodeAddress&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Empty unless the node is a DISPATCH_OP whose options can be read.
std::optional<BytecodeAddress> bytecode_address(const Node& node);

// What the model's operators address, each range once.
std::vector<FileRange> read_bytecode(Source& source, const Model& model);

class BytecodeWriter {
 public:
  explicit BytecodeWriter(const Model& model) : model_(model) {}

  // The options to write for a node that has bytecode; otherwise empty. append_to() fills in the new offset.
  Bytes options_for(const Node& node);

  void append_to(std::vector<Bytes>& parts);

 private:
  struct OffsetField {
    std::shared_ptr<std::string> options;
    size_t position;
    size_t width;
  };

  const Model& model_;
  std::map<const FileRange*, std::vector<OffsetField>> fields_;
};

}  // namespace opfit::format

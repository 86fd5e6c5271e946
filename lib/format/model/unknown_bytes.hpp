#pragma once

#include "format/model/source.hpp"

// Bytes after the flatbuffer that are neither constants, bytecode, the zip archive nor padding.
namespace opfit::format {

// Those between `start` and `end`, once all payloads have been read.
std::vector<FileRange> find_unknown_bytes(const Source& source, uint64_t start, uint64_t end);

// They move in the new file, so it is an Error if an operator's options may hold their offset.
// `parts` must end in `zeros_at_end` bytes of padding.
void append_unknown_bytes(const Model& model, std::vector<Bytes>& parts, uint64_t zeros_at_end);

}  // namespace opfit::format

#pragma once

#include "base/bytes.hpp"

// The zip of label files that may follow a model. Its offsets count from the start of the whole file.
namespace opfit::format {

struct DetachedZip {
  Bytes archive;  // empty if there is none
  size_t start;   // in the file; its end if there is none
};

// Extracts the archive after the first `model_end` bytes as a standalone zip.
DetachedZip detach_zip(const Bytes& file, size_t model_end);

// The archive with its offsets adjusted to start at `position` in a file.
Bytes place_zip(const Bytes& archive, uint64_t position);

}  // namespace opfit::format

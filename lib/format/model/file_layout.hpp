#pragma once

#include <flatbuffers/flatbuffers.h>

#include "base/bytes.hpp"

namespace opfit::format {

// XNNPACK reads this far past the end of a constant, and that read must stay within the mapped file.
inline constexpr size_t final_padding = 16;

// Keeps large data out of the FlatBufferBuilder. The data goes after the tables, each piece aligned to 16 bytes, and
// the offsets that point to it are patched last.
class FileLayout {
 public:
  explicit FileLayout(flatbuffers::FlatBufferBuilder& builder) : builder_(builder) {}

  // Both add to the table that is being built: a vector of bytes, or a position in the file and a size.
  void add_vector(flatbuffers::voffset_t field, const Bytes& data);
  void add_range(flatbuffers::voffset_t offset_field, flatbuffers::voffset_t size_field, const Bytes& data);

  // The parts of the file, once the builder has finished. They are valid only if its vectors end within 2 GB.
  std::vector<Bytes> finish();

 private:
  struct Reference {
    flatbuffers::uoffset_t field_from_end;
    Bytes data;
  };

  flatbuffers::FlatBufferBuilder& builder_;
  std::vector<Reference> vectors_;
  std::vector<Reference> ranges_;
};

uint64_t total_size(const std::vector<Bytes>& parts);

}  // namespace opfit::format

#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace opfit {

struct ZipEntry {
  std::string name;
  Bytes data;

  bool operator==(const ZipEntry&) const = default;
};

inline constexpr uint64_t default_zip_expansion = uint64_t{1} << 30;

// An archive whose entries together exceed its own size by more than `max_expansion` bytes is an Error.
std::vector<ZipEntry> read_zip(const Bytes& archive, uint64_t max_expansion = default_zip_expansion);

// Uncompressed, and with a fixed date so that the same entries give the same bytes.
// Each entry's data starts at a multiple of `alignment`.
Bytes write_zip(const std::vector<ZipEntry>& entries, size_t alignment = 1);

}  // namespace opfit

#pragma once

#include <fcntl.h>

#include <filesystem>

#include "base/descriptor.hpp"

namespace opfit {

// For reading and writing, in TMPDIR. It has no name, so it is gone once it is closed.
inline Descriptor unnamed_temporary_file() {
  std::error_code ignored;
  return Descriptor(open(std::filesystem::temp_directory_path(ignored).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
}

}  // namespace opfit

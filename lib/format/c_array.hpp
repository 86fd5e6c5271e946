#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

// A model as C source, for firmware that has no file system.
namespace opfit {

// Whether the path ends in .c, .cc, .cpp, .h or .hpp, in any letter case.
bool names_c_source(std::string_view path);

// What TFLite Micro needs to run the model.
struct FirmwareFacts {
  size_t arena_bytes_64 = 0;
  size_t arena_bytes_32 = 0;
  std::vector<std::string> registrations;  // the resolver's methods
};

// The bytes as an aligned array NAME and its length NAME_len, where NAME comes from the file's name. In a header both
// are static. A source file gets a header beside it. Nothing is written before commit().
class CSourceFiles {
 public:
  CSourceFiles(const std::string& path, const std::vector<Bytes>& parts, const std::optional<FirmwareFacts>& facts);

  // The path of a header that is the user's own, and so is not replaced; or empty.
  const std::string& kept_header() const { return kept_header_; }
  void commit();

 private:
  OutputFile array_;
  std::optional<OutputFile> header_;
  std::string kept_header_;
};

}  // namespace opfit

#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"

namespace opfit {

// Everywhere here the path "-" is standard input or output, and an Error names the file and the cause.

// A regular file is mapped; anything else is read whole.
Bytes read_file(const std::string& path);

// A file that is written atomically: nothing changes at the path, or beside it, before commit().
// It may replace a file that is still mapped. Symbolic links are followed, and an existing file's permissions are kept.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);

  // Appends. Parts that are views into a file mapped by read_file() do not stay resident.
  void write(const std::vector<Bytes>& parts);

  // Maps what has been written so far, so that it can be checked before commit().
  Bytes contents() const;

  // Syncs the file and puts it in place, or sends the bytes to a device, a FIFO or standard output. Call it once.
  void commit();

 private:
  void link_into_place() const;
  void copy_into_place() const;

  std::string path_;
  std::string destination_;  // the regular file to make or replace; empty for a stream
  Descriptor unnamed_;       // a file without a name in the destination's folder, where the file system has such files
  std::vector<Bytes> held_;  // otherwise the parts wait here
};

Bytes joined(const std::vector<Bytes>& parts);

void write_file(const std::string& path, const Bytes& bytes);

}  // namespace opfit

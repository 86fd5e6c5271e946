#pragma once

#include "base/files.hpp"

// A model as C source, for firmware that has no file system.
namespace opfit {

// Whether the path ends in .c, .cc, .cpp, .h or .hpp, in any letter case.
bool names_c_source(std::string_view path);

// Writes the bytes as an aligned array NAME and its length NAME_len, where NAME comes from the file's name. In a header
// both are static.
void write_c_array(OutputFile& file, const std::string& path, const std::vector<Bytes>& parts);

}  // namespace opfit

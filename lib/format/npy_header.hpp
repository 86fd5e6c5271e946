#pragma once

#include <string>
#include <string_view>

#include "ir/type.hpp"

namespace opfit {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

// All that comes before the elements in a .npy file.
struct NpyHeader {
  Type type;
  bool big_endian = false;
  bool fortran_order = false;
  size_t size = 0;  // in bytes, and within the file
};

NpyHeader read_npy_header(std::string_view file);

// For little-endian elements in row-major order.
std::string write_npy_header(const Type& type);

}  // namespace opfit

#pragma once

#include "base/bytes.hpp"

namespace opfit {

// What a file that was given as raw data looks like instead, such as "a PNG image". Empty if it may well be raw.
// Raw data can hold any bytes, so a few magic ones are not enough: the file's structure or its extension must agree.
std::string_view foreign_file_kind(const Bytes& file, std::string_view path);

}  // namespace opfit

#pragma once

#include <span>

#include "format/custom/attributes.hpp"
#include "ir/options.hpp"

// Options that are the bytes of one of LiteRT's C structs, as it lay in memory.
namespace opfit::format {

// `fields` name its first members, an int32 each, and must outlive the result. What follows them is not read.
Attributes struct_attributes(const Bytes& options, std::span<const std::string_view> fields);

// The field `padding`, whose numbers are not the schema's.
Padding struct_padding(const Attributes& attributes);

// A table with these sizes and strides set, each of which must be at least 1.
Options with_struct_sizes(std::string_view table, const Attributes& attributes,
                          std::initializer_list<std::string_view> fields);

}  // namespace opfit::format

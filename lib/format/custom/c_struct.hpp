#pragma once

#include <span>

#include "format/custom/attributes.hpp"
#include "ir/options.hpp"

// Options stored as the raw bytes of one of LiteRT's C structs.
namespace opfit::format {

// `fields` names the struct's leading int32 members, and must outlive the result. Later members are not read.
Attributes struct_attributes(const Bytes& options, std::span<const std::string_view> fields);

// Reads the field `padding`, which is numbered differently from the schema's enum.
Padding struct_padding(const Attributes& attributes);

// A table with these sizes and strides set, each of which must be at least 1.
Options with_struct_sizes(std::string_view table, const Attributes& attributes,
                          std::initializer_list<opt::Field<int64_t>> fields);

}  // namespace opfit::format

#pragma once

#include "ir/model.hpp"

// Which types, operators and options each format has, and how it numbers them.
namespace opfit::format {

inline constexpr uint32_t tflite_version = 3;
// This value in an operator code's old one-byte field means that the 32-bit field holds the code.
inline constexpr int32_t wide_opcode_marker = 127;

std::string_view name_of(FileFormat format);

// Throws an Error saying that `format` cannot express `what`, unless `format` is `owner`.
void require_format(FileFormat format, FileFormat owner, std::string_view what);

// Each of these throws for something that the format lacks.
DType type_from_file(fb::TensorType stored, FileFormat format);
fb::TensorType type_for_file(DType dtype, FileFormat format);
Op op_from_file(int8_t narrow, Op wide, FileFormat format);
void require_op(Op op, FileFormat format);
void require_options(const Options& options, FileFormat format);

}  // namespace opfit::format

#include "format/model/dialect.hpp"

#include <algorithm>

namespace opfit::format {
namespace {

// Circle numbers its own options tables downwards from 254.
constexpr uint8_t lowest_circle_options_tag = 247;

void require_enumerator(const schema::OptionField& field, int64_t value) {
  if (std::ranges::none_of(field.enumerators, [&](const auto& known) { return known.first == value; }))
    fail("option ", field.name, " has the unknown value ", value);
}

}  // namespace

std::string_view name_of(FileFormat format) { return format == FileFormat::tflite ? "TFLite" : "Circle"; }

void require_format(FileFormat format, FileFormat owner, std::string_view what) {
  if (format != owner) fail(name_of(format), " cannot express ", what, ", which only ", name_of(owner), " has");
}

DType type_from_file(fb::TensorType stored, FileFormat format) {
  const bool is_known = format == FileFormat::tflite ? stored >= DType::FLOAT32 && stored <= DType::MAX
                                                     : stored >= DType::MIN && stored < DType::INT2;
  require(is_known, "unknown tensor type ", static_cast<int>(stored));
  return stored == DType::CIRCLE_UINT4 ? DType::UINT4 : stored;
}

fb::TensorType type_for_file(DType dtype, FileFormat format) {
  if (dtype == DType::UINT4) return format == FileFormat::circle ? DType::CIRCLE_UINT4 : dtype;
  if (dtype < DType::FLOAT32) require_format(format, FileFormat::circle, cat("the type ", dtype));
  if (dtype >= DType::INT2) require_format(format, FileFormat::tflite, cat("the type ", dtype));
  return dtype;
}

Op op_from_file(int8_t narrow, Op wide, FileFormat format) {
  // An omitted field reads as zero. If both code fields are set, Circle uses the old one and TFLite the larger.
  int32_t code = static_cast<int32_t>(wide);
  if (narrow < 0 || (narrow > 0 && narrow != wide_opcode_marker && format == FileFormat::circle))
    code = narrow;
  else if (narrow > 0)
    code = std::max<int32_t>(narrow, code);
  const Op op{code};
  require(op >= Op::MIN && op <= Op::MAX && *fb::EnumNameBuiltinOperator(op) != 0, "unknown operator code ", code);
  require_op(op, format);
  return op;
}

void require_op(Op op, FileFormat format) {
  if (op < Op::ADD) require_format(format, FileFormat::circle, cat("the operator ", op));
}

void require_options(const Options& options, FileFormat format) {
  const schema::OptionTable& table = *options.table();
  if (table.tag >= lowest_circle_options_tag) require_format(format, FileFormat::circle, table.name);
  for (size_t slot = 0; slot < table.fields.size(); ++slot) {
    const schema::OptionField& field = table.fields[slot];
    if (field.enumerators.empty()) continue;
    if (const auto* value = std::get_if<int64_t>(&options.values()[slot])) require_enumerator(field, *value);
    if (const auto* values = std::get_if<std::vector<int64_t>>(&options.values()[slot]))
      for (const int64_t value : *values) require_enumerator(field, value);
  }
  using WeightsFormat = fb::FullyConnectedOptionsWeightsFormat;
  if (table.name == "FullyConnectedOptions" && options[opt::weights_format] == WeightsFormat::SHUFFLED16x1FLOAT32)
    require_format(format, FileFormat::circle, "the weights format SHUFFLED16x1FLOAT32");
  if (table.name == "FullyConnectedOptions" && !options[opt::quant_spec].empty())
    require_format(format, FileFormat::tflite, "the option quant_spec");
}

}  // namespace opfit::format

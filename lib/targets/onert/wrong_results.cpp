// The forms that onert accepts and computes wrongly, among those that break its rules.
#include "targets/onert/onert.hpp"

namespace opfit::targets::nnfw {

bool computes_wrongly(const Node& node, std::string_view rule) {
  using enum fb::BuiltinOperator;
  const auto is_one_of = [&](std::initializer_list<Op> ops) { return std::ranges::count(ops, node.op) > 0; };
  const auto dtype_of_input = [&](size_t index) {
    return node.optional_input(index) != nullptr ? node.input(index)->dtype() : DType::VARIANT;
  };
  const DType dtype = dtype_of_input(0);
  if (rule == "operator") return node.op == SPLIT_V && dtype != DType::INT8 && knows_type(dtype);
  if (rule == "data-type")
    return (is_one_of({ARG_MAX, ARG_MIN, RESIZE_BILINEAR}) && dtype == DType::INT8) ||
           (node.op == RESIZE_BILINEAR && dtype == DType::UINT8);
  if (rule == "quantize-types") return dtype == DType::FLOAT32 && node.output()->dtype() == DType::INT8;
  if (rule == "per-tensor") return is_one_of({QUANTIZE, DEQUANTIZE}) && bit_width(dtype) >= 8 && dtype != DType::INT16;
  if (rule == "dynamic-range")
    return node.op == FULLY_CONNECTED && dtype == DType::FLOAT32 && dtype_of_input(1) == DType::INT8 &&
           node.input(1)->quant().is_per_channel();
  if (rule == "one-group") return dtype == dtype_of_input(1);
  if (rule == "int32-parameters") return is_one_of({BROADCAST_TO, TILE});
  if (rule == "rank-4") return is_one_of({MAXIMUM, MINIMUM, SELECT, SELECT_V2, SLICE});
  if (rule == "same-scale") return dtype == DType::UINT8 && is_one_of({EQUAL, NOT_EQUAL});
  if (rule == "matrix-input") return node.output()->rank() != 2 && node.output()->is_exposed() && dtype != DType::INT8;
  return rule == "batch-dims" || rule == "one-hot-indices" || rule == "condition-shape" || rule == "slice-masks" ||
         rule == "shared-input";
}

}  // namespace opfit::targets::nnfw

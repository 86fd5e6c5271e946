// The forms that onert accepts and computes wrongly, among those that break its rules.
#include "targets/onert/onert.hpp"
#include "targets/rules.hpp"

namespace opfit::targets::nnfw {

bool computes_wrongly(const Node& node, std::string_view rule) {
  using enum fb::BuiltinOperator;
  const auto dtype_of = [](const Tensor* tensor) { return tensor != nullptr ? tensor->dtype() : DType::VARIANT; };
  // A target file can give any of these ids to a rule on any operator.
  const Tensor* weights = node.find_position(In::weights) ? node.optional_input(In::weights) : nullptr;
  const DType dtype = dtype_of(node.optional_input(0));
  if (rule == "operator") return node.op == SPLIT_V && dtype != DType::INT8 && knows_type(dtype);
  if (rule == "data-type")
    return (is_among(node.op, {ARG_MAX, ARG_MIN, RESIZE_BILINEAR}) && dtype == DType::INT8) ||
           (node.op == RESIZE_BILINEAR && dtype == DType::UINT8);
  if (rule == "quantize-types") return dtype == DType::FLOAT32 && node.output()->dtype() == DType::INT8;
  if (rule == "per-tensor")
    return is_among(node.op, {QUANTIZE, DEQUANTIZE}) && bit_width(dtype) >= 8 && dtype != DType::INT16;
  if (rule == "dynamic-range")
    return node.op == FULLY_CONNECTED && dtype == DType::FLOAT32 && dtype_of(weights) == DType::INT8 &&
           weights->quant().is_per_channel();
  if (rule == "one-group") return dtype == dtype_of(weights);
  if (rule == "int32-parameters") return is_among(node.op, {BROADCAST_TO, TILE});
  if (rule == "rank-4") return is_among(node.op, {MAXIMUM, MINIMUM, SELECT, SELECT_V2, SLICE});
  if (rule == "same-scale") return dtype == DType::UINT8 && is_among(node.op, {EQUAL, NOT_EQUAL});
  if (rule == "matrix-input") return node.output()->rank() != 2 && node.output()->is_exposed() && dtype != DType::INT8;
  return rule == "batch-dims" || rule == "one-hot-indices" || rule == "condition-shape" || rule == "slice-masks" ||
         rule == "shared-input";
}

}  // namespace opfit::targets::nnfw

#include <algorithm>

#include "ops/operators.hpp"
#include "targets/onert/onert.hpp"
#include "targets/rules.hpp"

namespace opfit::targets::nnfw {
namespace {

using enum fb::BuiltinOperator;

struct TypeRow {
  std::vector<DType> types;
  std::vector<Op> ops;
};

// The types of each operator's data that onert has a kernel for, and gets right.
const std::vector<TypeRow>& type_table() {
  constexpr DType f32 = DType::FLOAT32, u8 = DType::UINT8, i8 = DType::INT8, i32 = DType::INT32, i64 = DType::INT64,
                  b = DType::BOOL;
  // clang-format off
  static const std::vector<TypeRow> rows{
      {{f32}, {ABS, COS, SIN, EXP, LOG, SQRT, RSQRT, SQUARE, FLOOR, ROUND, ELU, GELU, LEAKY_RELU, RELU, RELU6, DIV,
                   POW, SQUARED_DIFFERENCE, BATCH_MATMUL, REVERSE_V2, SELECT, SELECT_V2, TILE, ONE_HOT, RESIZE_BILINEAR}},
      {{f32, u8}, {FULLY_CONNECTED, MAX_POOL_2D, MEAN, LOGISTIC, TANH, LOG_SOFTMAX, L2_NORMALIZATION, MAXIMUM,
                          SLICE, SPACE_TO_DEPTH, SPACE_TO_BATCH_ND, BATCH_TO_SPACE_ND}},
      {{f32, u8, i8}, {CONV_2D, DEPTHWISE_CONV_2D, AVERAGE_POOL_2D, SOFTMAX, PAD, PADV2, QUANTIZE}},
      {{f32, u8, i32}, {ARG_MAX, ARG_MIN, MINIMUM, GATHER, TRANSPOSE}},
      {{f32, u8, i32, i64}, {SPLIT, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL}},
      {{f32, u8, i32, i64, b}, {EQUAL, NOT_EQUAL, CAST}},
      {{f32, u8, i8, i32, i64}, {ADD, SUB, MUL, CONCATENATION, DEPTH_TO_SPACE}},
      {{f32, u8, i8, i32, i64, b}, {RESHAPE, SQUEEZE, EXPAND_DIMS, SHAPE, RANK, IF, WHILE}},
      {{f32, i32}, {ADD_N, FLOOR_DIV, SUM, REDUCE_MAX, REDUCE_PROD, BROADCAST_TO, PACK, UNPACK, RANGE, ZEROS_LIKE}},
      {{f32, i32, i64}, {NEG, FILL, STRIDED_SLICE}},
      {{f32, i64}, {FLOOR_MOD}},
      {{u8, i8}, {DEQUANTIZE}},
      {{b}, {LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT, REDUCE_ANY, REDUCE_ALL}}};
  // clang-format on
  return rows;
}

Finding unknown_type(const Node& node) {
  return find_in_operands(
      node, [](const Tensor& tensor) { return finding_when(!knows_type(tensor.dtype()), "is ", tensor.dtype()); });
}

Finding mixed_weights(const Node& node) {
  const DType weights = node.input(1)->dtype();
  return finding_when(weights != node.input()->dtype(), "the input is ", node.input()->dtype(), " and the weights are ",
                      weights);
}

Finding unsupported_quantize(const Node& node) {
  const DType from = node.input()->dtype();
  const DType to = node.output()->dtype();
  return finding_when(to != (from == DType::UINT8 ? DType::INT8 : DType::UINT8), "it is from ", from, " to ", to);
}

Finding several_scales(const Node& node) {
  const bool is_convolution = node.op == CONV_2D || node.op == DEPTHWISE_CONV_2D;
  return find_in_operands(node, [&](const Tensor& tensor) {
    const bool is_data = &tensor == node.optional_input(0) || tensor.producer() == &node;
    return finding_when(tensor.type.is_quantized() && tensor.quant().is_per_channel() && (is_data || !is_convolution),
                        "has ", tensor.quant().scales.size(), " scales");
  });
}

Finding unequal_scales(const Node& node) {
  const bool compares = node.output()->dtype() == DType::BOOL;
  if (bit_width(node.input()->dtype()) != 8 || (node.op == CONCATENATION && node.input()->dtype() == DType::UINT8))
    return std::nullopt;
  return find_in_operands(node, [&](const Tensor& tensor) {
    return finding_when(tensor.dtype() == node.input()->dtype() && tensor.quant() != node.input()->quant() &&
                            !(compares && &tensor == node.output()),
                        "has ", tensor.quant(), ", and the first input has ", node.input()->quant());
  });
}

// The loader gives a uint8 tensor that CAST touches another type, which only CAST and RESHAPE accept.
Finding cast_of_shared_bytes(const Node& node) {
  if (node.output()->dtype() == DType::INT8) return "the result is int8";
  const auto accepts = [](const Node* other) { return other == nullptr || other->op == CAST || other->op == RESHAPE; };
  return find_in_operands(node, [&](const Tensor& tensor) {
    return finding_when(tensor.dtype() == DType::UINT8 &&
                            !(accepts(tensor.producer()) && std::ranges::all_of(tensor.uses(), accepts, &Use::node)),
                        "is uint8, and another operator uses it");
  });
}

}  // namespace

bool knows_type(DType dtype) {
  constexpr std::array known{DType::FLOAT32, DType::UINT8, DType::INT8, DType::INT32, DType::INT64, DType::BOOL};
  return std::ranges::count(known, dtype) > 0;
}

std::vector<Op> operators() {
  std::vector<Op> all;
  for (const TypeRow& row : type_table()) all.insert(all.end(), row.ops.begin(), row.ops.end());
  return all;
}

std::vector<Rule> type_rules() {
  std::vector<Rule> rules{{.id = "tensor-type",
                           .must = "tensors must be float32, uint8, int8, int32, int64 or bool",
                           .violation = unknown_type},
                          dense_operands()};
  for (const TypeRow& row : type_table())
    rules.push_back({.id = "data-type",
                     .ops = row.ops,
                     .must = cat("the data must be ", join(row.types)),
                     .violation = [&row](const Node& node) {
                       const DType dtype = ops::typing_of(node, *ops::find_definition(node)).data;
                       return finding_when(std::ranges::count(row.types, dtype) == 0, "it is ", dtype);
                     }});
  rules.insert(rules.end(),
               {{.id = "dynamic-range",
                 .ops = {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, BATCH_MATMUL},
                 .must = "the weights must have the input's type",
                 .violation = mixed_weights},
                {.id = "quantize-types",
                 .ops = {QUANTIZE},
                 .must = "it must convert float32 or int8 to uint8, or uint8 to int8",
                 .violation = unsupported_quantize},
                {.id = "per-tensor",
                 .must = "only a convolution's filter and bias may be quantised per channel",
                 .violation = several_scales},
                {.id = "same-scale",
                 .ops = {CONCATENATION, PAD, PADV2, MAXIMUM, MINIMUM, EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER,
                         GREATER_EQUAL},
                 .must = "8-bit operands must have one scale and zero point, except in a uint8 CONCATENATION",
                 .violation = unequal_scales},
                {.id = "cast-bytes",
                 .ops = {CAST},
                 .must = "the result must not be int8, and only CAST and RESHAPE may use a uint8 operand",
                 .violation = cast_of_shared_bytes}});
  return rules;
}

}  // namespace opfit::targets::nnfw

#pragma once

#include "import/onnx_node.hpp"

// What the float, fused and quantised forms of a layer share. Each takes the attributes of ONNX's operator from `node`.
namespace opfit::importer {

Value conv(const OnnxNode& node, const Value& x, const Value& weights, const Value& bias);
Value gemm(const OnnxNode& node, const Value& a, const Value& b, const Value& c);
Value average_pool(const OnnxNode& node, const Value& input);
Value global_average_pool(const Value& x);

// By the name of its ONNX operator.
Value fused_activation(const Value& x, std::string_view name, const std::vector<double>& parameters);

// A value for each channel, shaped to broadcast over a channels-first tensor of this rank.
inline Value per_channel(const Value& values, int rank) { return unsqueeze(values, axes_between(1, rank - 1)); }

}  // namespace opfit::importer

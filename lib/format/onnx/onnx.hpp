#pragma once

#include "ir/model.hpp"

// Writes a model as ONNX. Each operator has a mapping, and lowerings remove those that have none.
namespace opfit::onnx {

inline constexpr int min_opset = 11;
inline constexpr int default_opset = 13;
inline constexpr int max_opset = 23;

// What the reader of the file takes.
struct Dialect {
  int opset = default_opset;
  std::vector<std::string> operators;  // of ONNX; empty for all
  bool has_signed_weights = false;     // which on x86 without VNNI overflow in ONNX Runtime
};

// CUSTOM is among them.
std::vector<Op> mapped_operators();

// Why the node cannot be written; nothing if it can.
std::optional<std::string> why_unsupported(const Node& node, const Dialect& dialect);

struct Files {
  std::vector<Bytes> model;
  std::vector<Bytes> weights;  // none unless the model would be too large
};

// The main subgraph, with what it calls. `weights_name` is the file beside the model where `weights` must go. A node
// that cannot be written is an Error.
Files serialize(const Model& model, const Dialect& dialect, const std::string& weights_name,
                uint64_t inline_limit = (uint64_t{1} << 31) - (1 << 20));

}  // namespace opfit::onnx

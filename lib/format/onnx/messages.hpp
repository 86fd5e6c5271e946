#pragma once

#include "ir/model.hpp"

// ONNX's protocol buffer messages, encoded.
namespace opfit::onnx {

using Value = std::string;  // by its name; empty for an omitted input
using Values = std::vector<Value>;
using Integers = std::vector<int64_t>;

struct Subgraph {
  std::string message;
};

struct Attribute {
  template <class T>
  requires std::is_integral_v<T> Attribute(std::string_view name, T value)
      : Attribute(name, static_cast<int64_t>(value), nullptr) {}
  Attribute(std::string_view name, float value);
  Attribute(std::string_view name, const char* text);
  Attribute(std::string_view name, const Integers& values);
  Attribute(std::string_view name, const Subgraph& graph);

  std::string message;

 private:
  Attribute(std::string_view name, int64_t value, std::nullptr_t);
};
using Attributes = std::vector<Attribute>;

struct NodeProto {
  std::string type;
  Values inputs;
  Values outputs;
  Attributes attributes;
};

struct PortProto {
  Value name;
  DType dtype = DType::FLOAT32;
  std::optional<Shape> shape;           // with dynamic_dim
  std::vector<std::string> size_names;  // by axis, for the dynamic ones
};

struct GraphProto {
  std::string name;
  std::vector<PortProto> inputs;
  std::vector<PortProto> outputs;
  std::vector<NodeProto> nodes;
};

struct ModelProto {
  int opset = 0;
  std::string description;
  std::vector<std::pair<std::string, std::string>> properties;
  GraphProto graph;
  std::vector<NamedArray> initializers;  // of the main graph, where all subgraphs can see them
};

// ONNX's number for an element type. An Error if it has none.
int type_code(DType dtype);

Subgraph encode(const GraphProto& graph);

// In parts, so that no weights are copied. With a `weights` list, the large initialisers go there instead.
std::vector<Bytes> encode(const ModelProto& model, const std::string& weights_name, std::vector<Bytes>* weights);

}  // namespace opfit::onnx

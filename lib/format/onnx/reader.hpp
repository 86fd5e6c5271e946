#pragma once

#include <map>
#include <optional>

#include "format/onnx/proto.hpp"
#include "ir/array.hpp"

// An ONNX file as it is stored. Names and weights are views into the file, which must outlive them.
namespace opfit::onnx {

// Of subgraphs in attributes, and of function calls.
inline constexpr int max_nesting = 64;

struct StoredTensor {
  std::string_view name;
  Bytes message;  // decoded when it is needed, so an unused tensor of a strange type does no harm
  bool is_sparse = false;
};

struct StoredDimension {
  Dim size = dynamic_dim;
  std::string_view name;
};

struct StoredPort {
  std::string_view name;
  bool is_tensor = false;  // and not a sequence, a map or an optional
  int32_t type = 0;
  std::optional<std::vector<StoredDimension>> shape;
};

struct StoredGraph;

struct StoredAttribute {
  std::string_view name;
  std::string_view reference;  // in a function: the attribute of the call that it stands for
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string_view> texts;
  std::optional<StoredTensor> tensor;
  std::shared_ptr<const StoredGraph> graph;
};

struct StoredNode {
  std::string_view name;
  std::string_view domain;  // empty for ONNX's own
  std::string_view type;
  std::string_view overload;
  std::vector<std::string_view> inputs;  // empty where one is omitted
  std::vector<std::string_view> outputs;
  std::vector<StoredAttribute> attributes;
};

struct StoredGraph {
  std::string_view name;
  std::vector<StoredPort> inputs;
  std::vector<StoredPort> outputs;
  std::vector<StoredTensor> initializers;
  std::vector<StoredNode> nodes;
};

using Opsets = std::map<std::string_view, int64_t>;  // by domain

struct StoredFunction {
  std::string_view domain;
  std::string_view overload;
  StoredGraph body;  // its name is the function's, and its ports have names only
  std::vector<StoredAttribute> defaults;
  Opsets opsets;
};

struct StoredModel {
  Opsets opsets;
  StoredGraph graph;
  std::vector<StoredFunction> functions;
  std::vector<std::pair<std::string_view, std::string_view>> properties;
};

// Whether the file is meant as an ONNX model, although it may be damaged.
bool is_onnx(const Bytes& file);

// A damaged file is an Error.
StoredModel parse_model(const Bytes& file);

// The element type with ONNX's number. An Error if TFLite has none.
DType dtype_of_code(int64_t code);
// Whether the type is int4 or uint4, which are read as bytes.
bool has_nibbles(int64_t code);
bool has_nibbles(const StoredTensor& tensor);

// Reads stored tensors, and maps the files of their external data.
class TensorReader {
 public:
  // External data must lie in the folder of this file. Without a path there can be none.
  explicit TensorReader(std::string model_path) : model_path_(std::move(model_path)) {}

  // 4-bit integers are widened to 8 bits.
  Array read(const StoredTensor& tensor);

 private:
  Array read_dense(const Bytes& message);
  Array read_sparse(const Bytes& message);
  Bytes external_data(const std::map<std::string_view, std::string_view>& entries, size_t size);

  std::string model_path_;
  std::map<std::string, Bytes> files_;
};

}  // namespace opfit::onnx

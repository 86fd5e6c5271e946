#pragma once

#include <cstdint>

// The numbers that ONNX gives to the fields of its protocol buffer messages, and to the values of its enumerations.
namespace opfit::onnx::proto {

enum class Model : uint32_t {
  ir_version = 1,
  producer_name = 2,
  doc_string = 6,
  graph = 7,
  opset_import = 8,
  metadata_props = 14,
  functions = 25,
  configuration = 26
};
enum class OperatorSet : uint32_t { domain = 1, version = 2 };
enum class StringPair : uint32_t { key = 1, value = 2 };
enum class Graph : uint32_t { node = 1, name = 2, initializer = 5, input = 11, output = 12, sparse_initializer = 15 };
enum class Function : uint32_t {
  name = 1,
  input = 4,
  output = 5,
  node = 7,
  opset_import = 9,
  domain = 10,
  attribute_default = 11,
  overload = 13
};
enum class Node : uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8 };
enum class Attribute : uint32_t {
  name = 1,
  real = 2,
  integer = 3,
  text = 4,
  tensor = 5,
  graph = 6,
  reals = 7,
  integers = 8,
  texts = 9,
  kind = 20,
  reference = 21,
  sparse_tensor = 22
};
enum class Tensor : uint32_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14
};
enum class SparseTensor : uint32_t { values = 1, indices = 2, dims = 3 };
enum class ValueInfo : uint32_t { name = 1, type = 2 };
enum class Type : uint32_t { tensor_type = 1 };
enum class TensorType : uint32_t { elem_type = 1, shape = 2 };
enum class Shape : uint32_t { dim = 1 };
enum class Dimension : uint32_t { value = 1, param = 2 };

enum class AttributeKind : uint8_t { real = 1, integer = 2, text = 3, graph = 5, integers = 7 };
enum class DataLocation : uint8_t { external = 1 };
enum class DataType : uint8_t {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  uint4 = 21,
  int4 = 22
};

}  // namespace opfit::onnx::proto

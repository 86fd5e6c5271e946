#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "base/bytes.hpp"
#include "ir/dtype.hpp"
#include "ir/shape.hpp"

// What a file may say about a tensor beyond its type. Few tensors have any of it, and all of it is carried through.
namespace opfit {

class Tensor;

struct SparseIndices {
  int stored_bits = 0;  // 8, 16 or 32, or 0 when absent
  std::vector<int32_t> values;
};

struct SparseDimension {
  bool compressed = false;
  int32_t dense_size = 0;
  SparseIndices segments;
  SparseIndices indices;
};

struct Sparsity {
  std::vector<int32_t> traversal_order;
  std::vector<int32_t> block_map;
  std::vector<SparseDimension> dimensions;
};

struct CustomQuantization {
  Bytes data;
};

// Scales and zero points that other tensors hold.
struct BlockQuantization {
  Tensor* scales = nullptr;
  Tensor* zero_points = nullptr;
  int32_t block_size = 0;
  std::optional<std::vector<int32_t>> axes;  // present in the multi-axis form, which only TFLite has
  std::vector<int32_t> block_shape;          // TFLite only: a block's size along each axis
};

// Only Circle has it.
struct MxQuantization {
  int32_t axis = 0;
};

using QuantizationDetails = std::variant<std::monostate, CustomQuantization, BlockQuantization, MxQuantization>;

struct VariantSubtype {
  Shape shape;
  DType dtype = DType::FLOAT32;
  bool has_rank = false;
};

struct Annotations {
  std::vector<float> min;
  std::vector<float> max;
  QuantizationDetails quantization_details;
  std::optional<Sparsity> sparsity;
  std::vector<VariantSubtype> variant_subtypes;
  uint32_t external_buffer = 0;  // TFLite only: the id of data in another file
  int8_t compression = 0;        // Circle only

  // Whether the tensor's bytes are anything but its elements in row-major order, meaning what its Type says.
  bool encodes_data() const {
    return sparsity || quantization_details.index() != 0 || external_buffer != 0 || compression != 0;
  }
};

}  // namespace opfit

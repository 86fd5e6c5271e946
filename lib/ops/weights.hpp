// Reads quantised weights: int8, int4 or int2, with one scale, one for each channel, or one for each block.
#pragma once

#include "ir/graph.hpp"
#include "ops/call.hpp"

namespace opfit::ops {

// Values of fewer than 8 bits fill each byte from its lowest bit.
inline int8_t packed_value(int bits, const std::byte* data, size_t index) {
  const size_t position = index * bits;
  return static_cast<int8_t>(static_cast<int8_t>(data[position / 8] << (8 - bits - position % 8)) >> (8 - bits));
}

inline bool is_packed(DType dtype) { return dtype == DType::INT4 || dtype == DType::INT2; }

void unpack(DType dtype, const std::byte* data, std::span<int8_t> values);

// Gives back the memory of large weights in a mapped file, once a kernel has its own copy.
void release_packed(const Operand& weights);

// Null unless the tensor is quantised blockwise, and has no other encoding.
const BlockQuantization* blocks_of(const Tensor& tensor);

// A constant matrix of packed values, whose rows are cut into blocks that each have a scale.
class BlockwiseMatrix {
 public:
  // An Error unless the tensor is one.
  explicit BlockwiseMatrix(const Tensor& tensor);

  std::vector<float> scales() const;
  void dequantize_row(Dim row, float* reals) const;
  std::vector<float> dequantized() const;

 private:
  const Tensor& tensor_;
  const BlockQuantization& blocks_;
};

}  // namespace opfit::ops

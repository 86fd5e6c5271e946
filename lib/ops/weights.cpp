#include "ops/weights.hpp"

#include "base/descriptor.hpp"
#include "ir/real_values.hpp"

namespace opfit::ops {
namespace {

const BlockQuantization& required_blocks(const Tensor& tensor) {
  const BlockQuantization* blocks = blocks_of(tensor);
  if (blocks == nullptr) fail(in_quotes(tensor.name), " is not quantised blockwise");
  return *blocks;
}

}  // namespace

void unpack(DType dtype, const std::byte* data, std::span<int8_t> values) {
  const int bits = bit_width(dtype);
  for (size_t i = 0; i < values.size(); ++i) values[i] = packed_value(bits, data, i);
}

void release_packed(const Operand& weights) {
  constexpr size_t min_bytes = 256 << 10;
  if (weights.tensor->data.size() >= min_bytes) release_pages(weights.tensor->data);
}

const BlockQuantization* blocks_of(const Tensor& tensor) {
  const Annotations* annotations = tensor.annotations.get();
  if (annotations == nullptr || annotations->sparsity || annotations->external_buffer != 0 ||
      annotations->compression != 0)
    return nullptr;
  return std::get_if<BlockQuantization>(&annotations->quantization_details);
}

BlockwiseMatrix::BlockwiseMatrix(const Tensor& tensor) : tensor_(tensor), blocks_(required_blocks(tensor)) {
  require(tensor.is_constant() && tensor.rank() == 2 && is_packed(tensor.dtype()) &&
              tensor.data.size() >= tensor.type.byte_size(),
          "the blockwise weights are not a constant matrix of int4 or int2");
  const Dim size = blocks_.block_size;
  require(size > 0 && tensor.shape()[1] % size == 0, "blocks of ", size, " do not tile rows of ", tensor.shape()[1]);
  require(!blocks_.axes && (blocks_.block_shape.empty() || blocks_.block_shape == std::vector{1, blocks_.block_size}),
          "blocks that span several rows are not supported");
  require(blocks_.zero_points == nullptr, "blocks with zero points are not supported");
  const Tensor* scales = blocks_.scales;
  require(scales != nullptr && scales->is_plain_constant() && scales->dtype() == DType::FLOAT16 &&
              scales->shape().elements() == tensor.shape().elements() / size,
          "the blockwise weights need one float16 scale for each block");
}

std::vector<float> BlockwiseMatrix::scales() const { return real_values(blocks_.scales->value()); }

void BlockwiseMatrix::dequantize_row(Dim row, float* reals) const {
  const Dim width = tensor_.shape()[1], size = blocks_.block_size;
  const int bits = bit_width(tensor_.dtype());
  for (Dim first = row * width; first < (row + 1) * width; first += size) {
    const auto scale = static_cast<float>(load_real(DType::FLOAT16, blocks_.scales->data.data(), first / size));
    for (Dim i = first; i < first + size; ++i)
      *reals++ = scale * static_cast<float>(packed_value(bits, tensor_.data.data(), i));
  }
}

std::vector<float> BlockwiseMatrix::dequantized() const {
  std::vector<float> reals(tensor_.shape().elements());
  for (Dim row = 0; !reals.empty() && row < tensor_.shape()[0]; ++row)
    dequantize_row(row, &reals[row * tensor_.shape()[1]]);
  return reals;
}

}  // namespace opfit::ops

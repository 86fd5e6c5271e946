#pragma once

#include "circle_generated.h"
#include "format/model/tensor_numbering.hpp"
#include "tflite_generated.h"

namespace opfit::format {

// A vector that is absent when it has no elements.
template <class T>
auto vector_if_any(flatbuffers::FlatBufferBuilder& builder, const std::vector<T>& values) {
  using Offset = decltype(builder.CreateVector(values));
  return values.empty() ? Offset() : builder.CreateVector(values);
}

// A copy of a few bytes, aligned like a constant.
flatbuffers::Offset<flatbuffers::Vector<uint8_t>> write_aligned(flatbuffers::FlatBufferBuilder& builder,
                                                                const Bytes& data);

// `Stored` is either format's Tensor table.
template <class Stored>
flatbuffers::Offset<Stored> write_tensor(flatbuffers::FlatBufferBuilder& builder, const Tensor& tensor, uint32_t buffer,
                                         const TensorNumbering& numbering);

}  // namespace opfit::format

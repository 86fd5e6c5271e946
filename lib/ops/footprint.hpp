#pragma once

#include <algorithm>

#include "ir/type.hpp"

namespace opfit::ops {

// The bytes that a value takes while a graph runs. A resource is an index into ModelState::variables, and a
// variant is a tensor list, whose shape counts bytes.
inline size_t footprint_of(const Type& type) {
  if (type.dtype == DType::RESOURCE) return checked_mul(std::max<Dim>(type.shape.elements(), 1), sizeof(int32_t));
  return type.dtype == DType::VARIANT ? type.shape.elements() : type.byte_size();
}

}  // namespace opfit::ops

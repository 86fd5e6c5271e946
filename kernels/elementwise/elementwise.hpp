// The portable side of the elementwise kernels.
#pragma once

#include <array>

#include "kernels/elementwise/vector_kernels.hpp"

namespace opfit::kernels {

// Runs the vector kernel, after joining rows that are too short to fill its vectors.
void combine_rows(const ElementwiseKernels& vector, const BinaryFunction& function, const BinaryJob& job);

// A lookup table from bytes to bytes.
class ByteLookupTable {
 public:
  explicit ByteLookupTable(const std::array<uint8_t, 256>& entries);

  void look_up(const uint8_t* in, size_t count, uint8_t* out) const;

 private:
  std::array<uint8_t, 256> entries_;
  bool only_adds_ = true;  // The table adds a constant, as from int8 to uint8 at one scale.
};

}  // namespace opfit::kernels

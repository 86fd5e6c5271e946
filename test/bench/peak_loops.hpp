#pragma once

#include <cstddef>

namespace opfit::kernels {

// Loops of an instruction set's multiply-adds that touch no memory. Each returns how many products it added.
struct PeakLoops {
  size_t (*floats)();
  size_t (*bytes)();
};

// clang-format off
namespace sse4 { extern const PeakLoops peak_loops; }
namespace avx2 { extern const PeakLoops peak_loops; }
namespace avx512 { extern const PeakLoops peak_loops; }
namespace avx512vnni { extern const PeakLoops peak_loops; }
namespace neon { extern const PeakLoops peak_loops; }
namespace neondot { extern const PeakLoops peak_loops; }
// clang-format on

}  // namespace opfit::kernels

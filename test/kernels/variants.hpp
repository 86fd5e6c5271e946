// Each family's kernels for every instruction set that this CPU can run or emulate. The first variant is the scalar
// one.
#pragma once

#include <string>
#include <vector>

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/dispatch.hpp"
#include "kernels/elementwise/vector_kernels.hpp"
#include "kernels/movement/vector_kernels.hpp"
#include "kernels/pooling/vector_kernels.hpp"

namespace opfit::kernels {

template <class Table>
struct Variant {
  std::string name;
  const Table* vector;
};

template <class Table>
std::vector<Variant<Table>> variants_of(const Table* (*dispatch)(Isa), const std::vector<Variant<Table>>& emulated) {
  std::vector<Variant<Table>> all;
  for (const Isa isa : runnable_isas()) all.push_back({std::string(name_of(isa)), dispatch(isa)});
  all.insert(all.end(), emulated.begin(), emulated.end());
  return all;
}

#if defined(__x86_64__)
OPFIT_DECLARE_TABLE(emulated_avx512vnni, ConvolutionKernels, amx_table)

#define OPFIT_DEFINE_VARIANTS(Table, family, ...)                                                               \
  OPFIT_DECLARE_TABLE(emulated_avx512, Table, family##_table)                                                   \
  OPFIT_DECLARE_TABLE(emulated_avx512vnni, Table, family##_table)                                               \
  inline auto family##_variants() {                                                                             \
    return variants_of<Table>(family##_kernels, {{"emulated avx512", &emulated_avx512::family##_table},         \
                                                 {"emulated avx512vnni", &emulated_avx512vnni::family##_table}, \
                                                 __VA_ARGS__});                                                 \
  }
#else
#define OPFIT_DEFINE_VARIANTS(Table, family, ...) \
  inline auto family##_variants() { return variants_of<Table>(family##_kernels, {}); }
#endif

OPFIT_DEFINE_VARIANTS(ConvolutionKernels, convolution, {"emulated amx", &emulated_avx512vnni::amx_table})
OPFIT_DEFINE_VARIANTS(ElementwiseKernels, elementwise)
OPFIT_DEFINE_VARIANTS(MovementKernels, movement)
OPFIT_DEFINE_VARIANTS(PoolingKernels, pooling)

}  // namespace opfit::kernels

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace opfit::kernels {

// An instruction set that kernels are compiled for. `avx2` includes FMA; `avx512` is F, BW, DQ and VL; `amx` is
// `avx512vnni` with Intel's matrix unit for 8-bit products.
enum class Isa : uint8_t { scalar, sse4, avx2, avx512, avx512vnni, neon, neondot, amx, avxvnni, neoni8mm };

std::string_view name_of(Isa isa);

// What this CPU and operating system can run, from worst to best. The first is always `scalar`.
std::vector<Isa> runnable_isas();

Isa best_isa();

// Whether float additions run beside the multiply-adds without slowing them, as on AMD's cores.
bool has_separate_adders();

}  // namespace opfit::kernels

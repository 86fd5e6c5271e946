#include "kernels/cpu/isa.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <array>

namespace opfit::kernels {
namespace {

#if defined(__x86_64__)
// Clang 14's __builtin_cpu_supports does not know it. The answer is kept, since cpuid is slow in a virtual machine.
bool has_avx_vnni() {
  static const bool has_it = [] {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
  }();
  return has_it;
}

// A process must ask Linux for AMX's registers. It is refused where the CPU or the kernel lacks them.
bool may_use_amx() {
  constexpr int request_permission = 0x1023, tile_data = 18;  // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
  static const bool is_granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return is_granted;
}
#endif

}  // namespace

std::string_view name_of(Isa isa) {
  static constexpr std::array names{"scalar", "sse4",    "avx2", "avx512",  "avx512vnni",
                                    "neon",   "neondot", "amx",  "avxvnni", "neoni8mm"};
  return names.at(static_cast<size_t>(isa));
}

std::vector<Isa> runnable_isas() {
  std::vector<Isa> isas{Isa::scalar};
#if defined(__x86_64__)
  const bool sse4 = __builtin_cpu_supports("sse4.1");
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  if (sse4) isas.push_back(Isa::sse4);
  if (avx2) isas.push_back(Isa::avx2);
  if (avx2 && has_avx_vnni()) isas.push_back(Isa::avxvnni);
  if (avx512) isas.push_back(Isa::avx512);
  if (vnni) isas.push_back(Isa::avx512vnni);
  if (vnni && may_use_amx()) isas.push_back(Isa::amx);
#elif defined(__aarch64__)
  isas.push_back(Isa::neon);
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::neondot);
  if (isas.back() == Isa::neondot && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) isas.push_back(Isa::neoni8mm);
#endif
#endif
  return isas;
}

Isa best_isa() { return runnable_isas().back(); }

bool has_separate_adders() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace opfit::kernels

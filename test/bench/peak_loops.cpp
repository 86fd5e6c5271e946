#include "peak_loops.hpp"

#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

// Makes the compiler take a register as read and changed, so that it can neither drop nor hoist a product.
template <class V>
OPFIT_INLINE void touch(V& value) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(value));
#else
  asm volatile("" : "+w"(value));
#endif
}

template <class Dot>
size_t add_products() {
  constexpr size_t chains = 12, rounds = 100'000;  // Enough independent sums to hide the latency.
  decltype(Dot::inputs(nullptr)) input{};
  decltype(Dot::weights(nullptr)) weight{};
  typename Dot::Sum sums[chains] = {};
  touch(weight);
  for (size_t round = 0; round < rounds; ++round) {
    OPFIT_UNROLL
    for (auto& sum : sums) {
      touch(input);
      auto next = Dot::add(sum, input, weight);
      touch(next);
      sum = next;
    }
  }
  return rounds * chains * lanes * Dot::depth;
}

}  // namespace

extern constinit const PeakLoops peak_loops{add_products<FloatDot>, add_products<ByteDot>};

}  // namespace opfit::kernels::OPFIT_ISA

// Transcendental functions in fixed point, giving the bits that TFLite's quantised reference kernels give.
// Qm.n has m integer bits and n fraction bits beside the sign.
#pragma once

#include <cstdint>

namespace opfit::kernels {

// e^x for x <= 0, from Q5.26 to Q0.31.
int32_t exp_of_negative(int32_t x);

// 1 / (1 + x) for x in [0, 1), both Q0.31.
int32_t reciprocal_of_one_plus(int32_t x);

}  // namespace opfit::kernels

// The logistic function and tanh in 16-bit arithmetic throughout, bit-exact with TFLite's integer LSTM.
// Results are Q0.15.
#pragma once

#include <cstdint>

namespace opfit::kernels {

// From Q3.12.
int16_t logistic_q15(int16_t x);

// From a number with 0 to 6 integer bits.
int16_t tanh_q15(int16_t x, int integer_bits);

}  // namespace opfit::kernels

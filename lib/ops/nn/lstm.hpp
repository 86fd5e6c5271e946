#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The operand indices of UNIDIRECTIONAL_SEQUENCE_LSTM. Per-gate operands are consecutive, in the order input,
// forget, cell, output; the cell gate has no peephole.
namespace opfit::ops::lstm_operand {

inline constexpr size_t from_input = 1;
inline constexpr size_t from_state = 5;
inline constexpr size_t bias = 12;
inline constexpr size_t projection = 16;
inline constexpr size_t projection_bias = 17;
inline constexpr size_t state = 18;
inline constexpr size_t cell = 19;
inline constexpr size_t norm = 20;
inline constexpr std::array<size_t, 4> peephole{9, 10, SIZE_MAX, 11};

}  // namespace opfit::ops::lstm_operand

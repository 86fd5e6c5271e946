// The functions that table.cpp lists.
#pragma once

#include "kernels/elementwise/vector_kernels.hpp"

namespace opfit::kernels::OPFIT_ISA {

void binary(const BinaryFunction& function, const BinaryJob& job);
void unary(const UnaryFunction& function, const float* in, size_t count, float* out);
void quantize(const ByteQuantization& coding, const float* in, size_t count, uint8_t* out);
void dequantize(const ByteQuantization& coding, const uint8_t* in, size_t count, float* out);
void softmax(const float* in, size_t rows, size_t depth, float beta, float* out);
void exponentiate(float* scores, size_t rows, size_t depth, float beta, float* sums);
void mean_squares(const float* in, size_t rows, size_t depth, const float* centres, float* means);
void dot_rows(const float* vector, const SpacedRows& rows, float* products);
void mix_rows(const float* weights, const SpacedRows& rows, float* sum);
void sum_rows(const float* in, size_t rows, size_t depth, float* sums);

}  // namespace opfit::kernels::OPFIT_ISA

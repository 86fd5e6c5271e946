// The functions that table.cpp lists.
#pragma once

#include "kernels/vector_kernels.hpp"

namespace opfit::kernels::OPFIT_ISA {

void gemm_float(const ConvolutionJob& job);
void gemm_bytes(const ConvolutionJob& job);
void direct_depthwise(const DirectDepthwiseJob& job);
void depthwise_float(const ConvolutionJob& job);
void depthwise_bytes(const ConvolutionJob& job);

void stage_floats(const StageJob& job);
void stage_bytes_for_gemm(const StageJob& job);
void stage_bytes_as_floats(const StageJob& job);

void binary(const BinaryFunction& function, const BinaryJob& job);
void unary(const UnaryFunction& function, const float* in, size_t count, float* out);
void quantize(const ByteCoding& coding, const float* in, size_t count, uint8_t* out);
void dequantize(const ByteCoding& coding, const uint8_t* in, size_t count, float* out);
void softmax(const float* in, size_t rows, size_t depth, float beta, float* out);

void max_pool(const PoolingJob& job);
void average_pool(const PoolingJob& job);

}  // namespace opfit::kernels::OPFIT_ISA

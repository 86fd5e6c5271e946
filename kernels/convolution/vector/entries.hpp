// The functions that table.cpp lists.
#pragma once

#include "kernels/convolution/vector_kernels.hpp"

namespace opfit::kernels::OPFIT_ISA {

void gemm_float(const ConvolutionJob& job);
void gemm_bytes(const ConvolutionJob& job);
void paired_float(const ConvolutionJob& job);
void paired_bytes(const ConvolutionJob& job);
bool balance_weights(const BalanceJob& job);
void gemm_inner_products(const ConvolutionJob& job);
void gemm_balanced(const ConvolutionJob& job);
void gemm_amx(const ConvolutionJob& job);
void direct_depthwise(const DirectDepthwiseJob& job);
void depthwise_float(const ConvolutionJob& job);
void depthwise_bytes(const ConvolutionJob& job);
void dot_depthwise(const DotDepthwiseJob& job);

float max_magnitude(const float* values, size_t count);
void winograd_input(const WinogradTiles& tiles, const float* image);
void winograd_output(const WinogradTiles& tiles, const float* bias, Clamp bounds, float* image);
void byte_winograd_input(const WinogradTiles& tiles, const uint8_t* image, uint8_t flip, int16_t zero_point);
void byte_winograd_output(const WinogradTiles& tiles, const ConvolutionJob& results);

void gemm_blockwise(const BlockwiseJob& job);
FloatRange find_range(const float* values, size_t count);
void round_to_bytes(const RoundingJob& job);
void rescale_sums(const RescaleJob& given);

void stage_floats(const StageJob& job);
void stage_bytes_for_gemm(const StageJob& job);
void stage_bytes_as_floats(const StageJob& job);

}  // namespace opfit::kernels::OPFIT_ISA

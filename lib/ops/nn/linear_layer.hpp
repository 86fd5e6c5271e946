// The code that convolutions, FULLY_CONNECTED and BATCH_MATMUL share: types, quantisation and kernel selection.
#pragma once

#include "kernels/convolution/transposed_convolution.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {

struct LinearLayer {
  const Operand& input;
  const Operand& filter;
  const Operand* bias = nullptr;
  kernels::ConvolutionSpec spec;                        // its shape and clamp; the rest follows from the operands
  std::optional<kernels::TransposedWindow> transposed;  // replaces spec.window
  int channel_axis = 0;                                 // of the filter
  bool takes_weights_in_turn = false;                   // the filter holds several sets of them

  bool has_constant_weights() const {
    return !takes_weights_in_turn && filter.is_constant && (bias == nullptr || bias->is_constant);
  }
};

// float32, int8 and uint8, and float32 and int16 with an int8 filter.
TypeSignatures linear_layer_types();

// A null bias passes.
void check_bias_size(const Operand* bias, Dim channels);

// For data and a filter of one scale each, as TFLite's fixed-point kernels work it out.
double product_scale(const Operand& input, const Operand& filter, const Operand& output);

// Of a CONV_2D or a DEPTHWISE_CONV_2D.
LinearLayer convolution_layer(const Call& call);

int64_t macs_of(const Call& call, const LinearLayer& layer);

// A kernel that has the layer's weights, which are constant and at least 8 bits wide.
std::unique_ptr<kernels::Convolution> packed_kernel(const Call& call, Planner& planner, const LinearLayer& layer);

// The kernel has no weights yet. It takes int4 and int2 ones widened to int8.
std::shared_ptr<kernels::Convolution> linear_layer_kernel(const Call& call, Planner& planner, const LinearLayer& layer);

// The step that runs that kernel over the whole input.
Step prepare_linear_layer(const Call& call, Planner& planner, const LinearLayer& layer);

}  // namespace opfit::ops

// Convolutions of float32 or int16 data with int8 weights. Both convert their input to int8 and run an int8 convolution
// on it.
#pragma once

#include "kernels/convolution/interface.hpp"
#include "kernels/quantization/dynamic_quantization.hpp"

namespace opfit::kernels {

struct ByteConvolution {
  std::unique_ptr<Convolution> kernel;  // From int8 to raw sums, with zero points of 0.
  size_t batch;
  size_t inputs;  // This and `outputs` count the elements of one image.
  size_t outputs;
  size_t channels;                             // Of the output.
  const ConvolutionKernels* vector = nullptr;  // For the steps around the convolution.
};

struct DynamicRange {
  std::vector<float> weight_scales;  // One for each output channel.
  bool asymmetric = false;
  bool scales_in_turn = false;  // (sum * weight scale) * input scale, and not sum * (their product).
  Clamp clamp{};
};

// Quantises each row of floats over its own range, which goes to `scales`. `vector` may be null, and makes no
// difference to the result.
void quantize_dynamically(std::span<const float> reals, bool asymmetric, const ConvolutionKernels* vector,
                          int8_t* bytes, std::span<DynamicQuantization> scales);

// Each image is quantised over its own range. Input, bias and output are float32.
std::unique_ptr<Convolution> make_dynamic_range_convolution(ByteConvolution bytes, DynamicRange range);

// With more products than this, the sum over one byte of each input could pass 32 bits.
inline constexpr size_t max_int16_products = INT32_MAX / (128 * 128);

enum class SumWidth : uint8_t { int32, int64 };  // The bias has the same.

// Input and output are int16. The weights' zero point is 0.
std::unique_ptr<Convolution> make_int16_convolution(ByteConvolution bytes, const Requantization& requantization,
                                                    Clamp clamp, SumWidth width);

}  // namespace opfit::kernels

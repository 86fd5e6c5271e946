// The jobs and entry points of the vector elementwise kernels. Plain data only; see cpu/dispatch.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/isa.hpp"
#include "kernels/quantization/element.hpp"
#include "kernels/quantization/quantized_arithmetic.hpp"

namespace opfit::kernels {

enum class Binary : uint8_t { add, subtract, multiply, divide, squared_difference, prelu, maximum, minimum };

// For float32, int8 and uint8; division is float32 only. 8-bit results match quantized_arithmetic.hpp bit for bit.
struct BinaryFunction {
  Binary kind;
  Element element;
  Clamp clamp;  // For the four basic operations on floats.

  // Products use only the zero points of the inputs. Sums have at most 20 bits of headroom and multipliers under 1.
  ScaledInput first;
  ScaledInput second;
  ScaledOutput output;
  ScaledOutput positive;  // For PRELU.
};

// In elements.
struct RowsOperand {
  const void* data;
  size_t step;  // Along a row: 1, or 0 if it is broadcast.
  size_t pitch;
};

struct BinaryJob {
  RowsOperand a;
  RowsOperand b;
  void* output;  // Dense.
  size_t rows;
  size_t length;
};

enum class Unary : uint8_t {
  clamp,
  leaky_relu,
  hard_swish,
  logistic,
  tanh,
  exp,
  elu,
  square,
  abs,
  negate,
  gelu,
  approximate_gelu,
  swish,
  square_root,
  inverse_root,
};

// On float32.
struct UnaryFunction {
  Unary kind;
  Clamp clamp;  // For `clamp` and `swish`.
  float alpha;
};

// The per-tensor quantisation of int8 or uint8 values. The zero point is in the range of int16.
struct ByteQuantization {
  Element element;
  float scale;
  int32_t zero_point;
};

struct SpacedRows {
  const float* data;
  size_t count;
  size_t depth;
  size_t pitch;
};

struct ElementwiseKernels {
  void (*binary)(const BinaryFunction&, const BinaryJob&);
  void (*unary)(const UnaryFunction&, const float* in, size_t count, float* out);
  void (*quantize)(const ByteQuantization&, const float* in, size_t count, uint8_t* out);
  void (*dequantize)(const ByteQuantization&, const uint8_t* in, size_t count, float* out);
  void (*softmax)(const float* in, size_t rows, size_t depth, float beta, float* out);
  // Softmax in place, without the division: `sums` takes the divisors. Rows are padded to whole vectors, and beta > 0.
  void (*exponentiate)(float* scores, size_t rows, size_t depth, float beta, float* sums);
  void (*sum_rows)(const float* in, size_t rows, size_t depth, float* sums);  // In any order.
  // Of each row less its centre, if there are any. In any order too.
  void (*mean_squares)(const float* in, size_t rows, size_t depth, const float* centres, float* means);
  // A vector times unpacked rows: its product with each, or their sum with it as weights. `depth` is whole vectors.
  void (*dot_rows)(const float* vector, const SpacedRows& rows, float* products);
  void (*mix_rows)(const float* weights, const SpacedRows& rows, float* sum);
};

// Null for `scalar`. The CPU must be able to run `isa`.
const ElementwiseKernels* elementwise_kernels(Isa isa);

}  // namespace opfit::kernels

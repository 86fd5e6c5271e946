#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/simd.hpp"
#include "kernels/movement/vector/entries.hpp"

#if defined(__AVX512F__)
namespace opfit::kernels::avx2 {
extern const ConvolutionKernels convolution_table;
}
#endif

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <class T>
constexpr Operand integer_operand = sizeof(T) == 2           ? Operand::int16
                                    : static_cast<T>(-1) < 0 ? Operand::int8
                                                             : Operand::uint8;

constexpr ConvolutionKernels vector_convolutions {
  .lanes = lanes, .registers = registers, .movement = &movement_table,
#if defined(__AVX512F__)
  .narrower = &avx2::convolution_table,
#endif
  .direct_depthwise = direct_depthwise, .gemm_float = {Operand::float32, Operand::float32, 1, stage_floats, gemm_float},
  .gemm_bytes = {integer_operand<ByteDot::Input>, integer_operand<ByteDot::Weight>, ByteDot::depth,
                 stage_bytes_for_gemm, gemm_bytes},
#if OPFIT_VECTOR_BYTES == 64
  .paired_float = {Operand::float32, Operand::float32, 2, stage_floats, paired_float, 2},
  .paired_bytes = {integer_operand<ByteDot::Input>,
                   integer_operand<ByteDot::Weight>,
                   2 * ByteDot::depth,
                   stage_bytes_for_gemm,
                   paired_bytes,
                   2},
#endif
  .depthwise_float = {Operand::float32, Operand::float32, 1, stage_floats, depthwise_float},
  .depthwise_bytes = {Operand::float32, Operand::float32, 1, stage_bytes_as_floats, depthwise_bytes},
#if defined(OPFIT_BYTE_DOT)
  .dot_depthwise = dot_depthwise,
#endif
#if OPFIT_VECTOR_BYTES == 64
  .balance_weights = balance_weights, .gemm_inner_products = gemm_inner_products, .gemm_balanced = gemm_balanced,
#endif
  .winograd = {max_magnitude, winograd_input, winograd_output, byte_winograd_input, byte_winograd_output},
  .gemm_blockwise = gemm_blockwise, .find_range = find_range, .round_to_bytes = round_to_bytes,
  .rescale_sums = rescale_sums,
};

}  // namespace

extern constinit const ConvolutionKernels convolution_table = vector_convolutions;

#if defined(OPFIT_AMX)
extern constinit const ConvolutionKernels amx_table = [] {
  ConvolutionKernels table = vector_convolutions;
  table.gemm_amx = gemm_amx;
  return table;
}();
#endif

}  // namespace opfit::kernels::OPFIT_ISA

#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <class T>
constexpr Operand integer_operand = sizeof(T) == 2           ? Operand::int16
                                    : static_cast<T>(-1) < 0 ? Operand::int8
                                                             : Operand::uint8;

}  // namespace

extern constinit const ConvolutionKernels convolution_table{
    .lanes = lanes,
    .direct_depthwise = direct_depthwise,
    .gemm_float = {Operand::float32, Operand::float32, 1, stage_floats, gemm_float},
    .gemm_bytes = {integer_operand<ByteDot::Input>, integer_operand<ByteDot::Weight>, ByteDot::depth,
                   stage_bytes_for_gemm, gemm_bytes},
    .depthwise_float = {Operand::float32, Operand::float32, 1, stage_floats, depthwise_float},
    .depthwise_bytes = {Operand::float32, Operand::float32, 1, stage_bytes_as_floats, depthwise_bytes},
};

}  // namespace opfit::kernels::OPFIT_ISA

#include "kernels/elementwise/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {

extern constinit const ElementwiseKernels elementwise_table{.binary = binary,
                                                            .unary = unary,
                                                            .quantize = quantize,
                                                            .dequantize = dequantize,
                                                            .softmax = softmax,
                                                            .exponentiate = exponentiate,
                                                            .sum_rows = sum_rows,
                                                            .mean_squares = mean_squares,
                                                            .dot_rows = dot_rows,
                                                            .mix_rows = mix_rows};

}  // namespace opfit::kernels::OPFIT_ISA

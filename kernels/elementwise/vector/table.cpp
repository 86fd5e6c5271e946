#include "kernels/elementwise/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {

extern constinit const ElementwiseKernels elementwise_table{.binary = binary,
                                                            .unary = unary,
                                                            .quantize = quantize,
                                                            .dequantize = dequantize,
                                                            .softmax = softmax,
                                                            .exponentiate = exponentiate,
                                                            .sum_rows = sum_rows,
                                                            .mean_squares = mean_squares};

}  // namespace opfit::kernels::OPFIT_ISA

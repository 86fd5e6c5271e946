#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// MediaPipe's transposed convolution, to TransposeConvBiasOptions.
namespace opfit {

inline constexpr std::string_view transpose_conv_bias_kind = "Convolution2DTransposeBias";

// The operator's encoding: a C struct, as it lay in memory.
format::Attributes transpose_conv_struct(const Bytes& options);

Options decode_transpose_conv_bias(const format::Attributes& attributes, const Node& node);

}  // namespace opfit

#pragma once

#include "format/custom/attributes.hpp"
#include "ir/graph.hpp"

// Decodes the options of MediaPipe's transposed convolution to TransposeConvBiasOptions.
namespace opfit {

inline constexpr std::string_view transpose_conv_bias_kind = "Convolution2DTransposeBias";

// The options are stored as a raw C struct.
format::Attributes transpose_conv_struct(const Bytes& options);

Options decode_transpose_conv_bias(const format::Attributes& attributes, const Node& node);

}  // namespace opfit

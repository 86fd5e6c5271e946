#include "format/custom/transpose_conv_bias.hpp"

#include <array>

#include "format/custom/c_struct.hpp"

namespace opfit {

// Newer structs end with an activation field, which neither MediaPipe's kernel nor XNNPACK applies.
format::Attributes transpose_conv_struct(const Bytes& options) {
  static constexpr auto fields = std::to_array<std::string_view>({"padding", "stride_w", "stride_h"});
  return format::struct_attributes(options, fields);
}

Options decode_transpose_conv_bias(const format::Attributes& attributes, const Node& /*node*/) {
  const Padding padding = struct_padding(attributes);
  return with_struct_sizes("TransposeConvBiasOptions", attributes, {opt::stride_w, opt::stride_h})
      .with({{opt::padding, padding}});
}

}  // namespace opfit

#include "format/custom/transpose_conv_bias.hpp"

#include <array>
#include <cstring>

namespace opfit {

// Newer structs go on with an activation, which neither MediaPipe's kernel nor XNNPACK applies.
format::Attributes transpose_conv_struct(const Bytes& options) {
  std::array<int32_t, 3> fields{};
  require(options.size() >= sizeof fields, "its options take ", count_of(options.size(), "byte"),
          ", expected at least ", sizeof fields);
  std::memcpy(fields.data(), options.data(), sizeof fields);
  return format::Attributes([fields](std::string_view name) -> format::Attribute {
    if (name == "padding") return int64_t{fields[0]};
    if (name == "stride_w") return int64_t{fields[1]};
    if (name == "stride_h") return int64_t{fields[2]};
    return {};
  });
}

Options decode_transpose_conv_bias(const format::Attributes& attributes, const Node& /*node*/) {
  const auto field = [&](std::string_view name) { return static_cast<int64_t>(attributes.number(name)); };
  const int64_t padding = field("padding");
  require(padding == 1 || padding == 2, "padding is ", padding, ", expected 1 (SAME) or 2 (VALID)");
  Options options("TransposeConvBiasOptions", {{"padding", padding == 1 ? Padding::SAME : Padding::VALID}});
  for (const char* name : {"stride_w", "stride_h"}) {
    require(field(name) > 0, name, " is ", field(name), ", expected at least 1");
    options.set({name, field(name)});
  }
  return options;
}

}  // namespace opfit

#include "format/custom/pool_struct.hpp"

#include <array>

#include "format/custom/c_struct.hpp"

namespace opfit {
namespace {

Options pool_struct_window(const format::Attributes& attributes) {
  return with_struct_sizes("PoolStructOptions", attributes,
                           {opt::stride_w, opt::stride_h, opt::filter_width, opt::filter_height});
}

}  // namespace

// Files differ in what follows these fields, and no kernel reads it.
format::Attributes pool_struct_attributes(const Bytes& options) {
  static constexpr auto fields = std::to_array<std::string_view>(
      {"padding", "stride_w", "stride_h", "filter_width", "filter_height", "activation"});
  return format::struct_attributes(options, fields);
}

Options decode_window_argmax_pool(const format::Attributes& attributes, const Node& /*node*/) {
  const auto activation = static_cast<int64_t>(attributes.number("activation"));
  require(activation >= 0 && activation <= 3, "activation is ", activation, ", expected 0 to 3");
  return pool_struct_window(attributes)
      .with({{opt::padding, struct_padding(attributes)},
             {opt::fused_activation_function, static_cast<Activation>(activation)}});
}

// Neither kernel applies the activation, and MediaPipe's does not read the padding.
Options decode_unpooling(const format::Attributes& attributes, const Node& node) {
  Options options = pool_struct_window(attributes);
  if (node.input(1)->dtype() == DType::INT32) options.set({opt::padding, struct_padding(attributes)});
  return options;
}

}  // namespace opfit

#include "format/custom/pool_struct.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace opfit {
namespace {

// An int32 each. Files differ in what follows them, and no kernel reads it.
constexpr std::array<std::string_view, 6> pool_struct_fields{"padding",      "stride_w",      "stride_h",
                                                             "filter_width", "filter_height", "activation"};

int64_t pool_field(const format::Attributes& attributes, std::string_view name) {
  return static_cast<int64_t>(attributes.number(name));
}

Options pool_struct_window(const format::Attributes& attributes) {
  Options options("PoolStructOptions", {});
  for (const char* name : {"stride_w", "stride_h", "filter_width", "filter_height"}) {
    const int64_t size = pool_field(attributes, name);
    require(size > 0, name, " is ", size, ", expected at least 1");
    options.set({name, size});
  }
  return options;
}

// The struct's numbers are not the schema's.
Padding pool_struct_padding(const format::Attributes& attributes) {
  const int64_t padding = pool_field(attributes, "padding");
  require(padding == 1 || padding == 2, "padding is ", padding, ", expected 1 (SAME) or 2 (VALID)");
  return padding == 1 ? Padding::SAME : Padding::VALID;
}

}  // namespace

format::Attributes pool_struct_attributes(const Bytes& options) {
  std::array<int32_t, pool_struct_fields.size()> values{};
  require(options.size() >= sizeof values, "its options take ", count_of(options.size(), "byte"),
          ", expected at least ", sizeof values);
  std::memcpy(values.data(), options.text().data(), sizeof values);
  return format::Attributes([values](std::string_view name) {
    const size_t index = std::ranges::find(pool_struct_fields, name) - pool_struct_fields.begin();
    return index < values.size() ? format::Attribute(int64_t{values[index]}) : format::Attribute();
  });
}

Options decode_window_argmax_pool(const format::Attributes& attributes, const Node& /*node*/) {
  const int64_t activation = pool_field(attributes, "activation");
  require(activation >= 0 && activation <= 3, "activation is ", activation, ", expected 0 to 3");
  return pool_struct_window(attributes)
      .with({{"padding", pool_struct_padding(attributes)}, {"fused_activation_function", activation}});
}

// Neither kernel applies the activation, and MediaPipe's does not read the padding.
Options decode_unpooling(const format::Attributes& attributes, const Node& node) {
  Options options = pool_struct_window(attributes);
  if (node.input(1)->dtype() == DType::INT32) options.set({"padding", pool_struct_padding(attributes)});
  return options;
}

}  // namespace opfit

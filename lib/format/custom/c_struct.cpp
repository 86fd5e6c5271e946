#include "format/custom/c_struct.hpp"

#include <algorithm>

namespace opfit::format {

Attributes struct_attributes(const Bytes& options, std::span<const std::string_view> fields) {
  const size_t size = fields.size() * sizeof(int32_t);
  require(options.size() >= size, "its options take ", count_of(options.size(), "byte"), ", expected at least ", size);
  return Attributes([options, fields](std::string_view name) {
    const size_t index = std::ranges::find(fields, name) - fields.begin();
    return index < fields.size() ? Attribute(load_integer(DType::INT32, options.data(), index)) : Attribute();
  });
}

Padding struct_padding(const Attributes& attributes) {
  const auto padding = static_cast<int64_t>(attributes.number("padding"));
  require(padding == 1 || padding == 2, "padding is ", padding, ", expected 1 (SAME) or 2 (VALID)");
  return padding == 1 ? Padding::SAME : Padding::VALID;
}

Options with_struct_sizes(std::string_view table, const Attributes& attributes,
                          std::initializer_list<opt::Field<int64_t>> fields) {
  Options options(table, {});
  for (const auto field : fields) {
    const auto size = static_cast<int64_t>(attributes.number(field.name));
    require(size > 0, field.name, " is ", size, ", expected at least 1");
    options.set({field, size});
  }
  return options;
}

}  // namespace opfit::format

#include <protozero/pbf_reader.hpp>

#include <map>

#include "format/custom/attributes.hpp"
#include "format/custom/flex_value.hpp"

namespace opfit::format {
namespace {

using protozero::pbf_reader;

constexpr uint32_t nested_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr uint32_t varint_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}

constexpr uint32_t node_def_attr = nested_field(5);
constexpr uint32_t attr_key = nested_field(1);
constexpr uint32_t attr_value = nested_field(2);
constexpr uint32_t value_list = nested_field(1);
constexpr uint32_t value_bytes = nested_field(2);
constexpr uint32_t value_integer = varint_field(3);
constexpr uint32_t value_real = protozero::tag_and_type(4U, protozero::pbf_wire_type::fixed32);
constexpr uint32_t value_bool = varint_field(5);
constexpr uint32_t value_type = varint_field(6);
constexpr uint32_t list_packed_integers = nested_field(3);
constexpr uint32_t list_packed_reals = nested_field(4);
constexpr uint32_t list_integer = varint_field(3);

Attribute tensorflow_type(int64_t number) {
  using enum fb::TensorType;
  // 11, 12 and 13 are TensorFlow's quantised types, which TFLite stores as plain integers.
  static const std::map<int64_t, DType> types{
      {1, FLOAT32},   {2, FLOAT64},     {3, INT32},    {4, UINT8},   {5, INT16},  {6, INT8},   {7, STRING},
      {8, COMPLEX64}, {9, INT64},       {10, BOOL},    {11, INT8},   {12, UINT8}, {13, INT32}, {14, BFLOAT16},
      {17, UINT16},   {18, COMPLEX128}, {19, FLOAT16}, {22, UINT32}, {23, UINT64}};
  const auto found = types.find(number);
  return found == types.end() ? Attribute(OtherAttribute{}) : found->second;
}

Attribute read_attr_list(pbf_reader list) {
  std::vector<int64_t> integers;
  while (list.next()) {
    if (list.tag_and_type() == list_packed_reals) {
      const auto reals = list.get_packed_float();
      return std::vector<double>(reals.begin(), reals.end());
    }
    if (list.tag_and_type() == list_integer)
      integers.push_back(list.get_int64());
    else if (list.tag_and_type() == list_packed_integers)
      for (const int64_t integer : list.get_packed_int64()) integers.push_back(integer);
    else
      return OtherAttribute{};
  }
  return integers;
}

Attribute read_attr_value(pbf_reader value) {
  if (!value.next()) return OtherAttribute{};
  switch (value.tag_and_type()) {
    case value_list:
      return read_attr_list(value.get_message());
    case value_bytes:
      return value.get_string();
    case value_integer:
      return value.get_int64();
    case value_real:
      return double{value.get_float()};
    case value_bool:
      return value.get_uint64() != 0;
    case value_type:
      return tensorflow_type(value.get_int64());
    default:
      return OtherAttribute{};
  }
}

// If a key is repeated, the last entry wins, as in any protobuf map.
Attribute find_attr(pbf_reader node, std::string_view name) {
  Attribute found;
  while (node.next()) {
    if (node.tag_and_type() != node_def_attr) {
      node.skip();
      continue;
    }
    std::string key;
    pbf_reader value;
    for (pbf_reader entry = node.get_message(); entry.next();) {
      if (entry.tag_and_type() == attr_key)
        key = entry.get_string();
      else if (entry.tag_and_type() == attr_value)
        value = entry.get_message();
      else
        entry.skip();
    }
    if (key == name) found = read_attr_value(value);
  }
  return found;
}

}  // namespace

Attributes node_def_attributes(const Bytes& options) {
  const FlexValue pair = FlexValue::root(options.text());
  require(pair.is_vector() && pair.size() == 2 && pair.at(1).is_string(),
          "the options are not a FlexBuffer vector of a name and a NodeDef");
  return Attributes([node = pair.at(1).text()](std::string_view name) {
    try {
      return find_attr({node.data(), node.size()}, name);
    } catch (const protozero::exception&) {
      fail("the NodeDef is not a valid protobuf");
    }
  });
}

}  // namespace opfit::format

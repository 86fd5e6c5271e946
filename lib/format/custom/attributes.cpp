#include "format/custom/attributes.hpp"

#include "format/custom/flex_value.hpp"

namespace opfit::format {
namespace {

template <class T>
T attribute_as(Attribute attribute, std::string_view name, std::string_view kind) {
  require(!std::holds_alternative<std::monostate>(attribute), name, " is missing");
  require(std::holds_alternative<T>(attribute), name, " is not ", kind);
  return std::get<T>(std::move(attribute));
}

Attribute attribute_from(const FlexValue& value) {
  if (value.is_bool()) return value.integer() != 0;
  if (value.is_integer()) return value.integer();
  if (value.is_real()) return value.real();
  if (value.is_string()) return std::string(value.text());
  if (!value.is_vector()) return OtherAttribute{};
  std::vector<int64_t> integers;
  for (size_t index = 0; index < value.size(); ++index) {
    const FlexValue element = value.at(index);
    if (!element.is_integer()) return OtherAttribute{};
    integers.push_back(element.integer());
  }
  return integers;
}

}  // namespace

Attribute Attributes::find(std::string_view name) const {
  return within([&] { return name; }, [&] { return lookup_(name); });
}

bool Attributes::has(std::string_view name) const { return !std::holds_alternative<std::monostate>(find(name)); }

bool Attributes::flag(std::string_view name, bool if_missing) const {
  return has(name) ? attribute_as<bool>(find(name), name, "a boolean") : if_missing;
}

double Attributes::number(std::string_view name) const {
  const Attribute attribute = find(name);
  if (const auto* whole = std::get_if<int64_t>(&attribute)) return static_cast<double>(*whole);
  if (const auto* truth = std::get_if<bool>(&attribute)) return *truth ? 1 : 0;
  return attribute_as<double>(attribute, name, "a number");
}

std::string Attributes::text(std::string_view name) const {
  return attribute_as<std::string>(find(name), name, "a string");
}

std::vector<int64_t> Attributes::integers(std::string_view name) const {
  return attribute_as<std::vector<int64_t>>(find(name), name, "a list of integers");
}

std::vector<double> Attributes::reals(std::string_view name) const {
  return attribute_as<std::vector<double>>(find(name), name, "a list of real numbers");
}

DType Attributes::dtype(std::string_view name) const {
  const Attribute attribute = find(name);
  const auto* number = std::get_if<int64_t>(&attribute);
  if (number != nullptr && *number >= 0 && *number <= static_cast<int64_t>(DType::MAX))
    return static_cast<DType>(*number);
  return attribute_as<DType>(attribute, name, "a known type");
}

Attributes flexbuffer_attributes(const Bytes& options) {
  const FlexValue map = FlexValue::root(options.text());
  require(map.is_map(), "the options are not a FlexBuffer map");
  return Attributes([map](std::string_view name) {
    const std::optional<FlexValue> value = map.find(name);
    return value ? attribute_from(*value) : Attribute();
  });
}

}  // namespace opfit::format

#pragma once

// toml++ 3.3 asserts on some malformed keys, which it goes on to report as errors.
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

#include <algorithm>

#include "ir/graph.hpp"

// Typed access to the values of a target file. Every Error starts with the file and the line.
namespace opfit::targets {

template <class... Parts>
[[noreturn]] void fail_at(const toml::source_region& place, const Parts&... parts) {
  fail(place.path ? printable(*place.path) : "", ":", place.begin.line, ": ", parts...);
}

// The whole of a target file or a config file.
toml::table parse_toml(std::string_view text, const std::string& path);

const toml::table& table_in(const toml::node& value);
std::string text_in(const toml::node& value);  // made printable
bool flag_in(const toml::node& value);
int64_t count_in(const toml::node& value);

// The items of an array. A single value counts as a list of one.
std::vector<const toml::node*> list_in(const toml::node& value);

// The position of `name` among `known`, ignoring letter case. If it is not there, the Error suggests the nearest.
size_t position_of(std::string_view name, const toml::source_region& place, std::string_view noun,
                   const std::vector<std::string>& known);

// An Error for the first key that is not one of `known`.
void require_known_keys(const toml::table& table, const std::vector<std::string>& known);

// The item of `known` that the value names.
template <class Items, class Name>
auto choice_in(const toml::node& value, std::string_view noun, const Items& known, const Name& name_of) {
  std::vector<std::string> names;
  for (const auto& item : known) names.emplace_back(name_of(item));
  return std::begin(known)[position_of(text_in(value), value.source(), noun, names)];
}

template <class Items, class Name>
auto choices_in(const toml::node& value, std::string_view noun, const Items& known, const Name& name_of) {
  std::vector<std::ranges::range_value_t<Items>> chosen;
  for (const toml::node* item : list_in(value)) chosen.push_back(choice_in(*item, noun, known, name_of));
  return chosen;
}

const std::vector<Op>& builtin_operators();
Op operator_named(std::string_view name, const toml::source_region& place);
std::vector<Op> operators_in(const toml::node& value);
DType type_named(std::string_view name, const toml::source_region& place);
std::vector<DType> types_in(const toml::node& value);

}  // namespace opfit::targets

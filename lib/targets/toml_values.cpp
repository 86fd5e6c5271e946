#include "targets/toml_values.hpp"

namespace opfit::targets {
namespace {

[[noreturn]] void fail_as_unknown(std::string_view name, const toml::source_region& place, std::string_view noun,
                                  const std::vector<std::string>& known) {
  fail_at(place, "unknown ", noun, " ", in_quotes(name),
          known.empty() ? "" : cat("; did you mean ", in_quotes(nearest_name(name, known)), "?"));
}

// The position after the string that starts at `at`.
size_t end_of_toml_string(std::string_view text, size_t at) {
  const char quote = text[at];
  const std::string triple(3, quote);
  const std::string_view delimiter = std::string_view(triple).substr(0, text.substr(at).starts_with(triple) ? 3 : 1);
  for (at += delimiter.size(); at < text.size(); at += quote == '"' && text[at] == '\\' ? 2 : 1)
    if (text.substr(at).starts_with(delimiter))
      return delimiter.size() == 1 ? at + 1 : std::min(text.find_first_not_of(quote, at), text.size());
  return text.size();
}

// toml++ limits how deep values nest, but recurses through the parts of a dotted key until the stack overflows.
void require_short_keys(std::string_view text, const std::string& path) {
  constexpr int max_parts = 16;
  int parts = 1;
  for (size_t at = 0; at < text.size();) {
    const char letter = text[at];
    if (letter == '\n' || letter == '=' || letter == ',') parts = 1;
    if (letter == '.' && ++parts > max_parts)
      fail(printable(path), ":", std::ranges::count(text.substr(0, at), '\n') + 1, ": a key can have at most ",
           max_parts, " dotted parts");
    at = letter == '#' ? text.find('\n', at) : letter == '"' || letter == '\'' ? end_of_toml_string(text, at) : at + 1;
  }
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& path) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    fail(printable(path), ": the file is saved as UTF-16; save it as UTF-8");
  require_short_keys(text, path);
  try {
    return toml::parse(text, path);
  } catch (const toml::parse_error& error) {
    fail_at(error.source(), printable(error.description()));
  }
}

const toml::table& table_in(const toml::node& value) {
  if (!value.is_table()) fail_at(value.source(), "expected a table, such as {} or { max = 3 }");
  return *value.as_table();
}

std::string text_in(const toml::node& value) {
  if (!value.is_string()) fail_at(value.source(), "expected text in quotes");
  return printable(value.as_string()->get());
}

bool flag_in(const toml::node& value) {
  if (!value.is_boolean()) fail_at(value.source(), "expected true or false");
  return value.as_boolean()->get();
}

int64_t count_in(const toml::node& value) {
  const int64_t count = value.is_integer() ? value.as_integer()->get() : -1;
  if (count < 0 || count > INT32_MAX) fail_at(value.source(), "expected a whole number from 0 to ", INT32_MAX);
  return count;
}

std::vector<const toml::node*> list_in(const toml::node& value) {
  if (!value.is_array()) return {&value};
  std::vector<const toml::node*> items;
  for (const toml::node& item : *value.as_array()) items.push_back(&item);
  return items;
}

size_t position_of(std::string_view name, const toml::source_region& place, std::string_view noun,
                   const std::vector<std::string>& known) {
  if (const auto exact = std::ranges::find(known, name); exact != known.end()) return exact - known.begin();
  const std::string wanted = lower_case(name);
  for (size_t i = 0; i < known.size(); ++i)
    if (known[i].size() == wanted.size() && lower_case(known[i]) == wanted) return i;
  fail_as_unknown(name, place, noun, known);
}

void require_known_keys(const toml::table& table, const std::vector<std::string>& known) {
  for (const auto& [key, value] : table)
    if (std::ranges::count(known, key.str()) == 0) fail_as_unknown(key.str(), key.source(), "key", known);
}

const std::vector<Op>& builtin_operators() {
  static const std::vector<Op> operators = [] {
    std::vector<Op> all(std::begin(fb::EnumValuesBuiltinOperator()), std::end(fb::EnumValuesBuiltinOperator()));
    std::erase(all, Op::CUSTOM);
    return all;
  }();
  return operators;
}

Op operator_named(std::string_view name, const toml::source_region& place) {
  if (lower_case(name) == "custom") return Op::CUSTOM;
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const Op op : builtin_operators()) all.push_back(cat(op));
    return all;
  }();
  return builtin_operators()[position_of(name, place, "operator", names)];
}

std::vector<Op> operators_in(const toml::node& value) {
  std::vector<Op> named;
  for (const toml::node* item : list_in(value)) named.push_back(operator_named(text_in(*item), item->source()));
  return named;
}

DType type_named(std::string_view name, const toml::source_region& place) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const DType dtype : fb::EnumValuesTensorType()) all.push_back(cat(dtype));
    return all;
  }();
  return fb::EnumValuesTensorType()[position_of(name, place, "type", names)];
}

std::vector<DType> types_in(const toml::node& value) {
  std::vector<DType> named;
  for (const toml::node* item : list_in(value)) named.push_back(type_named(text_in(*item), item->source()));
  return named;
}

}  // namespace opfit::targets

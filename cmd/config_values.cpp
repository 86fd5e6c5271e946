#include "cmd/config_values.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "targets/toml_values.hpp"

namespace opfit::cmd {
namespace {

using Flags = std::map<std::string, std::vector<std::string>>;

void add_words(const toml::node& value, std::vector<std::string>& words) {
  if (const toml::array* items = value.as_array())
    for (const toml::node& item : *items) add_words(item, words);
  else if (value.is_boolean())
    words.emplace_back(value.value_or(false) ? "true" : "false");
  else if (value.is_number())
    words.push_back(value.is_integer() ? cat(value.value_or(int64_t{0})) : cat(value.value_or(0.0)));
  else if (value.is_string())
    words.push_back(value.value_or(std::string()));
  else
    fail(value.source().begin.line, ": expected text, a number, true, false, or a list of these");
}

void add_flags(const toml::table& table, Flags& flags) {
  for (const auto& [key, value] : table) {
    if (value.is_table()) continue;
    std::vector<std::string>& words = flags[std::string(key.str())] = {};
    add_words(value, words);
    // As a number, 2.10 would be 2.1.
    require(!key.str().starts_with("runtime") || value.is_string(), value.source().begin.line,
            ": put the version in quotes");
  }
}

}  // namespace

Flags read_config(std::istream& file, const std::string& path, const std::string& command) {
  const toml::table all = targets::parse_toml(std::string(std::istreambuf_iterator<char>(file), {}), path);
  try {
    Flags flags;
    add_flags(all, flags);
    if (const toml::table* own = all.get_as<toml::table>(command)) add_flags(*own, flags);
    for (const auto& [key, value] : all)
      if (value.is_table()) flags[cat("[", key.str(), "]")];
    return flags;
  } catch (const Error& error) {
    fail(printable(path), ":", error.what());
  }
}

}  // namespace opfit::cmd

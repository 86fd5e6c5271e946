#include "cmd/config_values.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.hpp"
#include "targets/toml_values.hpp"

namespace opfit::cmd {
namespace {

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

void add_flags(const toml::table& table, ConfigFlags& flags) {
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

std::vector<size_t> Config::matches(const std::string& model) const {
  std::vector<size_t> found;
  for (size_t i = 0; i < models.size(); ++i)
    if (fnmatch(("*/" + models[i].first).c_str(), ("/" + model).c_str(), 0) == 0) found.push_back(i);
  return found;
}

Config read_config(std::istream& file, const std::string& path, const std::string& command) {
  const toml::table all = targets::parse_toml(std::string(std::istreambuf_iterator<char>(file), {}), path);
  try {
    Config config;
    add_flags(all, config.flags);
    if (const toml::table* own = all.get_as<toml::table>(command)) add_flags(*own, config.flags);
    for (const auto& [key, value] : all)
      if (value.is_table() && key != "models") config.flags[cat("[", key.str(), "]")];
    const toml::table* models = all.get_as<toml::table>("models");
    if (models == nullptr) return config;
    for (const auto& [pattern, table] : *models) {
      require(table.is_table() && std::none_of(table.as_table()->begin(), table.as_table()->end(),
                                               [](const auto& entry) { return entry.second.is_table(); }),
              table.source().begin.line, ": expected a pattern in quotes, as in [models.\"*.tflite\"]");
      add_flags(*table.as_table(), config.models.emplace_back(pattern.str(), ConfigFlags()).second);
    }
    std::ranges::sort(config.models, {},
                      [&](const auto& entry) { return models->get(entry.first)->source().begin.line; });
    return config;
  } catch (const Error& error) {
    fail(printable(path), ":", error.what());
  }
}

}  // namespace opfit::cmd

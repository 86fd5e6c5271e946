#pragma once

#include <istream>
#include <map>
#include <string>
#include <vector>

namespace opfit::cmd {

// The words of each flag. Another table's name is a key in brackets, without words.
using ConfigFlags = std::map<std::string, std::vector<std::string>>;

struct Config {
  ConfigFlags flags;                                        // at the top, and in the command's own table
  std::vector<std::pair<std::string, ConfigFlags>> models;  // by pattern, in the file's order

  // The positions of the patterns that match the path, or its end after a slash.
  std::vector<size_t> matches(const std::string& model) const;
};

// Reads --config: TOML whose keys are flags. A table is for the command of its name alone.
Config read_config(std::istream& file, const std::string& path, const std::string& command);

}  // namespace opfit::cmd

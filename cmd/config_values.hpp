#pragma once

#include <istream>
#include <map>
#include <string>
#include <vector>

namespace opfit::cmd {

// Reads --config: TOML whose keys are flags. A table is for the command of its name alone. Gives each flag's words, and
// each table as "[NAME]".
std::map<std::string, std::vector<std::string>> read_config(std::istream& file, const std::string& path,
                                                            const std::string& command);

}  // namespace opfit::cmd

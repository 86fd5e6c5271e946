#pragma once

#include <memory>

#include "targets/target.hpp"

// Targets come from TOML files: ours, which are built into the program, and the user's.
namespace opfit::targets {

std::vector<std::string> builtin_target_names();

// Whether a word is a path, as "board.toml" and "./board" are, and not the name of a built-in target.
bool names_target_file(std::string_view word);

// A built-in target by name, or a file by path. An Error in a file gives the line.
std::shared_ptr<const Target> find_target(const std::string& word);

// `path` is for messages, and gives the name if the text has none.
Target parse_target(std::string_view text, const std::string& path);

}  // namespace opfit::targets

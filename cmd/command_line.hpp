#pragma once

#include "driver/convert.hpp"

namespace opfit::cmd {

// The whole program. Called by the name `convert`, it is `opfit convert`. The flags of `convert` amend `defaults`.
Status run_command_line(std::vector<std::string> words, const ConvertOptions& defaults = {});

}  // namespace opfit::cmd

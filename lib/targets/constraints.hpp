#pragma once

#include "targets/target.hpp"
#include "targets/toml_values.hpp"

namespace opfit::targets {

// The rules that a table of a target file states for these operators, such as { types = ["int8"], stride = { max = 3 }
// }. A key that is neither a constraint nor one of `other_keys` is an Error.
std::vector<Rule> constraints_in(const toml::table& table, const std::vector<Op>& operators,
                                 std::vector<std::string> other_keys = {});

}  // namespace opfit::targets

#pragma once

#include <string>
#include <string_view>

namespace opfit {

// Exporters join the names of all the layers that they fuse. This cuts the middle out of each long name in quotes, for
// text that a person reads.
std::string with_short_names(std::string_view text);

}  // namespace opfit

#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

inline constexpr std::string_view declared_changes_entry = "opfit_changes";

// Makes the metadata true of the model as it now is. An entry that the other passes made stale is updated, or dropped
// with a warning; if neither is safe, that is an Error. It must run last.
void update_metadata(PassContext& context, bool may_lower_version, const std::string& fitted_release);

}  // namespace opfit::transforms

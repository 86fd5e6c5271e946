#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

inline constexpr std::string_view declared_changes_entry = "opfit_changes";
inline constexpr std::string_view offline_plan_entry = "OfflineMemoryAllocation";

// Makes the metadata true of the model as it now is. An entry that the other passes made stale is updated, or dropped
// with a warning; if neither is safe, that is an Error. No pass may edit the graph after it.
void update_metadata(PassContext& context, bool may_lower_version, const std::string& fitted_release);

// Removes what the model runs without: the description, label files, metadata, and the names of all but its inputs and
// outputs. A memory plan, the first values of state and the record of opfit's changes stay.
void strip(PassContext& context);

}  // namespace opfit::transforms

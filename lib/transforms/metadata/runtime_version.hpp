#pragma once

#include <array>

#include "ir/model.hpp"

namespace opfit::transforms {

using ReleaseNumbers = std::array<unsigned, 3>;

// Parts that are missing read as zero, and a suffix such as "-rc1" is ignored.
ReleaseNumbers release_numbers(std::string_view text);

// The contents of `min_runtime_version` for the model's operators. An entry that names no release is left alone.
Bytes updated_runtime_version(const Bytes& entry, const Model& model, bool may_lower);

}  // namespace opfit::transforms

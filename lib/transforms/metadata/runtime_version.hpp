#pragma once

#include <array>

#include "ir/model.hpp"

namespace opfit::transforms {

using ReleaseNumbers = std::array<unsigned, 3>;

// Parts that are missing read as zero, and a suffix such as "-rc1" is ignored.
ReleaseNumbers release_numbers(std::string_view text);

// The node's stored version, or the one that its types and options need if that is higher.
int effective_version(const Node& node);

// The contents of `min_runtime_version`: the first release from which every later one runs the model, or every one up
// to `fitted_release` if that is not empty. An entry that names no release is left alone.
Bytes updated_runtime_version(const Bytes& entry, const Model& model, bool may_lower, std::string_view fitted_release);

}  // namespace opfit::transforms

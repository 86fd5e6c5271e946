#pragma once

#include "transforms/simplify/cleanup.hpp"

namespace opfit::transforms {

// Makes the users of equal constants use one of them. Unless the whole graph is in scope, only constants that the
// editor made are replaced.
void share_equal_constants(Editor& editor, const CleanupScope& scope);

// Makes the new constants of different subgraphs share their bytes where those are equal, as their sources did.
void share_new_buffers(PassContext& context);

// Replaces each node by an earlier one that does the same to the same inputs, and gives their number.
size_t merge_equal_nodes(Rewriter& rewriter, const CleanupScope& scope);

const Pattern& common_subexpression();

}  // namespace opfit::transforms

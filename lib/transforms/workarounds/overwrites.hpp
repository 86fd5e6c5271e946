#pragma once

#include "transforms/simplify/cleanup.hpp"

// LiteRT lets RESHAPE share its input's memory, and lets ADD and the like write over an input that has no other reader.
// It counts the readers of the RESHAPE's output and of the first tensor in that memory, but not of those between. So in
//
//   a = ADD(..);  b = RESHAPE(a);  c = MUL(b, ..);  d = POOL(a)
//
// MUL can destroy `a` before POOL reads it. The model is valid, but we must not write one that LiteRT gets wrong.
namespace opfit::transforms {

// Inserts a copy, as a whole SLICE, before each such writer in scope. With `only_if_acceptable`, for a backend that
// does not run inside LiteRT, only copies that fit the target are made.
void guard_against_overwrites(PassContext& context, const CleanupScope& scope, bool only_if_acceptable);

// Whether the node is where such a copy would be, so that the clean-up must keep it.
bool may_guard_against_overwrite(const Node& node);

}  // namespace opfit::transforms

#pragma once

#include "transforms/simplify/cleanup.hpp"

// LiteRT lets RESHAPE share its input's memory, and lets ADD and the like write over an input that has no other reader.
// It counts the readers of the RESHAPE's output and of the first tensor in that memory, but not of those between. So in
//
//   a = ADD(..);  b = RESHAPE(a);  c = MUL(b, ..);  d = POOL(a)
//
// MUL can destroy `a` before POOL reads it. The model is valid, but we must not write one that LiteRT gets wrong.
namespace opfit::transforms {

// Puts a copy, as a whole SLICE, before each such writer that a node in scope has a part in. A backend
// that does not run inside LiteRT gets only the copies that it accepts.
void guard_against_overwrites(Rewriter& rewriter, const CleanupScope& scope, bool only_if_acceptable = false);

// Whether the node stands where such a copy does, so that it is no no-op.
bool may_guard_against_overwrite(const Node& node);

}  // namespace opfit::transforms

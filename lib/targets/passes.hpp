#pragma once

#include "targets/target.hpp"
#include "transforms/simplify/cleanup.hpp"

// The passes that make a model fit a target, which must outlive them.
namespace opfit::targets {

// The whole graph, as long as what fits keeps fitting.
transforms::CleanupScope cleanup_scope(const Target& target);

// Replaces custom operators with a form that fits: the usual one of `to_builtins` if it does, or else a lowering's.
Pass lower_custom_ops(const Target& target, Patterns to_builtins);

// Lowers every operator that does not fit, and then applies the backend's workaround.
Pass legalize(const Target& target);

}  // namespace opfit::targets

#pragma once

#include "targets/target.hpp"
#include "transforms/simplify/cleanup.hpp"

// The passes that make a model fit a target.
namespace opfit::targets {

// A clean-up of the whole graph that makes no node stop fitting. The target must outlive it.
transforms::CleanupScope cleanup_scope(const Target& target);
// For CleanupScope::time_of. Empty unless the target has measured costs.
std::function<double(const Node&)> time_on(const Target& target);

// Replaces custom operators with a form that fits: the usual one of `to_builtins` if it does, or else a lowering's.
void lower_custom_ops(PassContext& context, const Target& target, const Patterns& to_builtins);

// Lowers every operator that does not fit, and then applies the backend's workaround.
void legalize(PassContext& context, const Target& target);

}  // namespace opfit::targets

#pragma once

#include "targets/target.hpp"
#include "transforms/simplify/cleanup.hpp"

// The passes that make a model fit a target, which must outlive them.
namespace opfit::targets {

// The whole graph, as long as what fits keeps fitting.
transforms::CleanupScope cleanup_scope(const Target& target);

// Lets the lowerings try custom operators before those are replaced with builtins that the target may lack.
rewrite::Pass lower_custom_ops(const Target& target);

// Lowers every operator that does not fit, and then applies the backend's workaround.
rewrite::Pass legalize(const Target& target);

}  // namespace opfit::targets

#pragma once

#include <string>

#include "ir/shape.hpp"
#include "rewrite/pass.hpp"
#include "transforms/shapes/input_shapes.hpp"

namespace opfit::importer {

// Custom operators that have no definition of their own, and are written in builtins with the importer's mathematics.

bool has_expansions(const Model& model);

// One that cannot be expanded stays, with the reason as its fault. Some need fixed sizes, which `shapes` may give.
void expand_custom_ops(PassContext& context, const std::vector<InputShape>& shapes);

// A copy that the runtime can run.
Model expanded(const Model& model);

// For the manual.
std::string expansion_names();

}  // namespace opfit::importer

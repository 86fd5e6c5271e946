#pragma once

#include "ir/model.hpp"

// Describes a model as text, JSON or DOT.
namespace opfit {

std::string inspection_text(const Model& model);
std::string inspection_json(const Model& model);
// For Graphviz.
std::string inspection_dot(const Model& model);

}  // namespace opfit

#pragma once

#include "ir/model.hpp"

// What a model holds, in three forms.
namespace opfit {

std::string inspection_text(const Model& model);
std::string inspection_json(const Model& model);
// For Graphviz.
std::string inspection_dot(const Model& model);

}  // namespace opfit

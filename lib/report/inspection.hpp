#pragma once

#include "ir/model.hpp"

// Describes a model as text, JSON or DOT.
namespace opfit {

std::string inspection_text(const Model& model);

// What to list one by one.
struct Listing {
  bool tensors = false;
  bool operators = false;
};

std::string listing_text(const Model& model, const Listing& listing);
std::string inspection_json(const Model& model, const Listing& listing = {});
// To three digits, as in "1.25 MB".
std::string with_prefix(double amount, std::string_view unit);

// For Graphviz.
std::string inspection_dot(const Model& model);

}  // namespace opfit

#pragma once

#include <functional>

#include "rewrite/builder.hpp"

// Follows a dynamic shape through the arithmetic that exporters do on it, so that its fixed sizes still fold.
namespace opfit::importer {

// What is known of a small tensor that is computed from shapes.
struct Trace {
  Array example;   // its value for the stand-in sizes
  DimNames names;  // by element: null where that is its value in every run

  bool is_fixed() const;
};

// One for each output, or none unless every input is a constant or has a trace.
std::vector<Trace> trace_through(const Node& node, const std::function<const Trace*(const Tensor*)>& trace_of);

}  // namespace opfit::importer

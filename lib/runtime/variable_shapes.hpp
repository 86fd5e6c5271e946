#pragma once

#include <map>

#include "ir/model.hpp"

namespace opfit::runtime {

// The variables that only `graph` can give another shape, and the shapes that they start with. All other subgraphs
// assign them constants of that shape. What reads such a variable can be planned, if the graph turns out to keep the
// shape.
class VariableShapes {
 public:
  VariableShapes() = default;
  VariableShapes(const Model& model, const Graph& graph);

  // Null unless the node reads or assigns one of them.
  const Shape* of(const Node& node) const;

 private:
  std::map<std::string, std::optional<Shape>> shapes_;
};

}  // namespace opfit::runtime

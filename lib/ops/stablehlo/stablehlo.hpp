#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace opfit::ops {

// How a scatter or a window combines the value so far with the next one.
enum class Combiner : uint8_t { replace, add, multiply, maximum, minimum };

// An Error for any other subgraph than one of those.
Combiner combiner_of(const Graph& graph);
float combine(Combiner combiner, float so_far, float next);

// Calls `visit(element of the updates, element of the operand)` for each update that lands inside the operand, in
// order.
void for_each_scattered(const Options& options, const Shape& operand, const Shape& indices,
                        const std::vector<int64_t>& starts, const Shape& updates,
                        const std::function<void(Dim, Dim)>& visit);

// Steps an index through a shape in row-major order.
inline void advance(Shape& index, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
}

}  // namespace opfit::ops

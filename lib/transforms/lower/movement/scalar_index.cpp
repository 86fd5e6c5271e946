// For backends that take a scalar for a vector of one element.
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// GATHER(x, index)  ->  RESHAPE(GATHER(x, [index]))
DEFINE_PATTERN(gather_by_vector, "Gives a GATHER with a scalar index a vector of one index, and reshapes the result",
               .ops = {Op::GATHER}) {
  if (node.input(1)->rank() != 0) return no_match();
  Tensor* kept = b.remake(node, {node.input(), b.reshape(node.input(1), {1})}).front();
  return b.replace(b.reshape(kept, open_shape(node.output())));
}

}  // namespace opfit::transforms

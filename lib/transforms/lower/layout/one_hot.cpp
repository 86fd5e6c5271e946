#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// ONE_HOT(indices, on, off)  ->  SELECT_V2(EQUAL(indices, [0, 1, ...]), on, off)
DEFINE_PATTERN(one_hot_by_comparison, "Replaces ONE_HOT with EQUAL and SELECT_V2", .ops = {Op::ONE_HOT}) {
  if (!node.input(In::count)->is_plain_constant()) return decline("the depth is computed");
  require_static_operands(node);
  const Shape& shape = node.output()->shape();
  const Shape view = shape.around(shape.axis(node.options[opt::axis]));
  Tensor* numbers = b.cast(counting(b, {1, view[1], 1}), node.input()->dtype());
  Tensor* is_hot = b.make(Op::EQUAL, {b.reshape(node.input(), view.with(1, 1)), numbers}, {}, DType::BOOL);
  Tensor* y =
      b.make(Op::SELECT_V2, {is_hot, node.input(In::data), node.input(In::otherwise)}, {}, Result::like(node.output()));
  return b.replace(b.reshape(y, shape));
}

}  // namespace opfit::transforms

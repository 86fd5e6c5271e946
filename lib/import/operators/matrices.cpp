#include "import/onnx_node.hpp"

namespace opfit::importer {
namespace {

// For each element of the first axis, the entries of the second that its own indices name.
Value gather_for_each(const Value& x, const Value& indices) {
  return make(Op::GATHER, {x, indices}, {{opt::axis, 1}, {opt::batch_dims, 1}});
}

}  // namespace

// Gaussian elimination with partial pivoting, unrolled.
DEFINE_IMPORT(Det) {
  constexpr Dim max_order = 32;
  const Value x = node.input();
  const Dim order = x.dim(-1);
  require(x.dim(-2) == order && order >= 1 && order <= max_order, "it takes square matrices of 1 to ", max_order,
          " rows");
  Value rest = reshape(x, {-1, order, order}), determinant = scalar(1);
  for (Dim size = order; size > 1; --size) {
    const Value chosen = arg_max(abs(slice(rest, 2, 0, 1)), 1), later = iota(size - 1, 1, 2) + 1;
    const Value row = gather_for_each(rest, chosen),
                others = gather_for_each(rest, select(equal(later, chosen), 0, later));
    const Value pivot = slice(row, 2, 0, 1);
    determinant = determinant * select(unsqueeze(equal(chosen, 0), {2}), pivot, -pivot);
    const Value factors = slice(others, 2, 0, 1) / select(equal(pivot, 0), 1, pivot);
    rest = slice(others, 2, 1, to_end) - factors * slice(row, 2, 1, to_end);
  }
  const Sizes sizes = x.sizes();
  return reshape(determinant * rest, {sizes.begin(), sizes.end() - 2});
}

// With fewer choices than groups it copies the chosen weights. Otherwise it multiplies by all, and copies the results.
DEFINE_IMPORT(GroupedMatMul) {
  const Value x = node.input(0), chosen = node.input(2), bias = node.optional_input(3);
  require(x.rank() == 2 && node.input(1).rank() == 3 && chosen.rank() == 2, "its inputs do not have 2, 3 and 2 axes");
  const Value weights = node.flag("transB") ? node.input(1) : move_axis(node.input(1), 1, 2);
  const Dim groups = weights.dim(0), width = weights.dim(1);
  Value y;
  if (chosen.is_static() && chosen.shape().elements() < groups) {
    y = squeeze(matmul(gather(weights, chosen, 0), unsqueeze(x, {1, 3})), {3});
  } else {
    const Value all = dense(x, reshape(weights, {groups * width, weights.dim(2)}));
    y = gather_for_each(reshape(all, {x.size(0), groups, width}), chosen);
  }
  return bias ? y + gather(bias, chosen, 0) : y;
}

}  // namespace opfit::importer

// The variance of a layer normalisation, or the mean square of an RMS one, in one pass over each row. The scaling that
// follows is elementwise, and runs as one step anyway.
#include "kernels/elementwise/vector_kernels.hpp"
#include "ops/unary/elementwise.hpp"
#include "runtime/fusion.hpp"

namespace opfit::runtime {
namespace {

// The inputs are the rows, and perhaps a centre for each.
ops::Step mean_square_step(const ops::Call& call, ops::Planner& planner) {
  const kernels::ElementwiseKernels* vector = ops::choose_vector_kernel(planner, "mean square");
  const size_t depth = call.in().shape().back();
  return ops::step_in_parts(planner, call.out().size(), depth, [&call, vector, depth](size_t first, size_t rows) {
    const ops::Operand* centres = call.optional_in(1);
    vector->mean_squares(call.in().data<float>() + first * depth, rows, depth,
                         centres != nullptr ? centres->data<float>() + first : nullptr,
                         call.out().data<float>() + first);
  });
}

bool averages_rows(const ops::Call& mean) {
  const Shape& shape = mean.in().shape();
  const std::vector<int64_t> axes = mean.in(In::axes).integers();
  return !shape.empty() && mean.out().size() * shape.back() == mean.in().size() &&
         std::ranges::any_of(axes, [&](int64_t axis) { return shape.axis(axis) == shape.rank() - 1; });
}

}  // namespace

// MEAN(SQUARED_DIFFERENCE(x, centres)), MEAN(SQUARE(x)) or MEAN(x * x)
std::optional<Fusion> fuse_normalization(const Stage& last, const PrivateWriter& writer) {
  const ops::Call& mean = last.call;
  if (mean.node.op != Op::MEAN || !mean.may_break_ties || !is_plain_float(&last) || !averages_rows(mean))
    return std::nullopt;
  const Stage* found = writer(mean.in());
  if (!is_plain_float(found) || found->call.in().shape() != mean.in().shape()) return std::nullopt;

  const ops::Call& squares = found->call;
  const Shape& shape = squares.in().shape();
  const bool is_centred =
      squares.node.op == Op::SQUARED_DIFFERENCE && squares.in(1).shape() == shape.with(shape.rank() - 1, 1);
  const bool is_plain =
      squares.node.op == Op::SQUARE || (squares.node.op == Op::MUL && squares.inputs[0] == squares.inputs[1] &&
                                        squares.options().activation() == Activation::NONE);
  if (!is_centred && !is_plain) return std::nullopt;
  return Fusion{{found},
                {{mean.node, {squares.inputs[0], is_centred ? squares.inputs[1] : nullptr}, mean.outputs},
                 false,
                 mean_square_step}};
}

}  // namespace opfit::runtime

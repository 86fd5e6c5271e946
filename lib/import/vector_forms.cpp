#include "import/vector_forms.hpp"

#include "ops/window.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/cleanup.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::importer {

// What remains of a channel shuffle. XNNPACK copies a slice row by row, which for rows of one takes 7 times as long.
DEFINE_PATTERN(deinterleave_by_transpose,
               "Replaces the SLICEs that take a short last axis apart with one TRANSPOSE and its rows",
               .ops = {Op::SLICE}) {
  constexpr Dim max_parts = 4, min_rows = 1024;
  Tensor* x = node.input();
  const Dim rows = node.output()->shape().elements();
  if (!x->is_static() || x->quant().is_per_channel() || rows < min_rows || x->shape().elements() % rows != 0)
    return no_match();
  const std::vector<ops::AxisRange> ranges = transforms::slicing_of(node).ranges;
  const Dim parts = x->shape().elements() / rows;
  int axis = x->rank() - 1;
  while (axis > 0 && x->shape()[axis] == 1) --axis;
  if (parts < 2 || parts > max_parts || x->shape()[axis] != parts || ranges[axis].count != 1) return no_match();
  Tensor* apart = b.transpose(b.reshape(x, {rows, parts}), {1, 0});
  return b.replace(b.reshape(b.slice(apart, 0, ranges[axis].begin, 1), node.output()->shape()));
}

// Neighbouring positions of the result become channels, each with the filter shifted further. That multiplies by some
// zeros too, so it is only for filters that are much wider than the shift.
DEFINE_PATTERN(widen_convolution,
               "Computes several columns at once in a CONV_2D with a wide filter and few output channels",
               .exactness = Exactness::within_rounding, .ops = {Op::CONV_2D}) {
  constexpr Dim wanted_channels = 32, max_weights = 8192;
  Tensor *x = node.input(), *weights = node.input(In::weights), *bias = node.optional_input(In::bias);
  if (!transforms::is_float_constant(weights) || !transforms::is_float_constant(bias) ||
      weights->shape().elements() > max_weights || !x->is_static())
    return no_match();
  const Shape &filter = weights->shape(), &shape = node.output()->shape();
  const auto [rows, columns] = ops::Window::of(x->shape(), node.options, filter[1], filter[2]);
  const Dim group = std::min({wanted_channels / filter[0], 1 + filter[2] / (4 * columns.stride), shape[2] / 8});
  if (group < 4 || columns.dilation > 1 || filter[3] != x->shape()[3]) return no_match();

  const Dim shift = (group - 1) * columns.stride, positions = ceil_div(shape[2], group);
  const Dim missing =
      std::max<Dim>((positions * group - 1) * columns.stride + filter[2] - columns.input - columns.pad_before, 0);
  const auto padded = [&](Tensor* y, Dim top, Dim bottom, Dim left, Dim right) {
    return b.make(Op::PAD, {y, b.int32s({0, 0, top, bottom, left, right, 0, 0}, {4, 2})});
  };
  Tensors shifted;
  for (Dim offset = 0; offset <= shift; offset += columns.stride)
    shifted.push_back(padded(weights, 0, 0, offset, shift - offset));
  const Tensors inputs{padded(x, rows.pad_before, rows.pad_after, columns.pad_before, missing),
                       b.concatenate(shifted, 0), b.concatenate(Tensors(group, bias), 0)};
  Tensor* y = b.remake(node, inputs, {{opt::padding, Padding::VALID}, {opt::stride_w, group * columns.stride}}).front();
  return b.replace(b.slice(b.reshape(y, shape.with(2, dynamic_dim)), 2, 0, shape[2]));
}

void lengthen_rows(PassContext& context) {
  for (size_t i = 0; i < context.model.subgraphs.size(); ++i)
    for (Node* node : node_list(context.model.subgraphs[i]))
      if (!node->is_detached())
        context.rewriter(i).attempt({&deinterleave_by_transpose(), &widen_convolution()}, *node);
  transforms::clean_up_model(context, {.whole_graph = true});
}

}  // namespace opfit::importer

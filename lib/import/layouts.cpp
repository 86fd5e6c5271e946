#include "import/layouts.hpp"

#include "import/math.hpp"
#include "transforms/builders/unit_axes.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/matching.hpp"
#include "transforms/simplify/transposes.hpp"

namespace opfit::importer {

using transforms::changes_only_unit_axes;
using transforms::is_float_constant;
using transforms::sole_producer;
using transforms::transposition_of;
using transforms::with_unit_axes;

namespace {

Tensor* before_unit_view(Tensor* x) {
  return x->producer() != nullptr && changes_only_unit_axes(*x->producer()) ? x->producer()->input() : x;
}

// The shape that an operand of a tensor of shape `from` needs when that tensor has the unit axes of `to`.
Shape realigned(const Shape& operand, const Shape& from, const Shape& to) {
  const Shape wide = operand.widened(from.rank());
  Shape shape = to;
  for (int axis = 0, next = 0; axis < from.rank(); ++axis) {
    if (from[axis] == 1) continue;
    while (to[next] == 1) ++next;
    shape[next++] = wide[axis];
  }
  return shape;
}

std::vector<Op> broadcasting_operators() {
  std::vector<Op> all = ops::operators_with(ops::elementwise);
  std::erase_if(all, [](Op op) { return !ops::find_definition(op)->axes.takes_any_order; });
  return all;
}

// How many of the first axes a permutation leaves in place.
int unmoved_axes(const Integers& order) {
  return static_cast<int>(std::ranges::mismatch(order, axes_between(0, static_cast<int>(order.size()))).in1 -
                          order.begin());
}

// The permutation of the axes from `first` on, as one of their own that follows `lead` other axes.
Integers trailing_order(const Integers& order, int first, int lead) {
  Integers own = axes_between(0, lead);
  for (size_t i = first; i < order.size(); ++i) own.push_back(order[i] - first + lead);
  return own;
}

bool has_own_float_weights(const Node& layer) {
  const Tensor* bias = layer.optional_input(In::bias);
  return is_float_constant(layer.input(In::weights)) && layer.input(In::weights)->only_reader() != nullptr &&
         (bias == nullptr || is_float_constant(bias));
}

}  // namespace

DEFINE_PATTERN(merge_unit_views, "Merges two views that only add or remove axes of size 1",
               .ops = {Op::RESHAPE, Op::SQUEEZE, Op::EXPAND_DIMS}) {
  const Shape shape = open_shape(node.output());
  Tensor* x = before_unit_view(node.input());
  const bool shortens = open_shape(x) == shape || (x != node.input() && is_deducible(shape));
  return shortens && changes_only_unit_axes(node) ? b.replace(with_unit_axes(b, x, shape)) : no_match();
}

// A 1-D convolution, and the branch of a squeeze-and-excite block, leave such views around their normalisations.
DEFINE_PATTERN(sink_unit_view, "Moves a view that only adds or removes axes of size 1 below an elementwise operator",
               .ops = broadcasting_operators()) {
  const Shape shape = open_shape(node.output());
  const auto is_whole_view = [&](Tensor* x) { return before_unit_view(x) != x && open_shape(x) == shape; };
  const auto viewed = std::ranges::find_if(node.inputs(), is_whole_view);
  if (viewed == node.inputs().end()) return no_match();
  const Shape stored = open_shape(before_unit_view(*viewed));
  if (stored.rank() > std::max(shape.rank(), 4) || stored == shape) return no_match();
  Tensors inputs = node.inputs();
  for (Tensor*& x : inputs) {
    const Shape wanted = realigned(open_shape(x), shape, stored);
    if (x->quant().is_per_channel() || (!x->is_constant() && open_shape(before_unit_view(x)) != wanted))
      return no_match();
    x = !x->is_constant() ? before_unit_view(x) : x->rank() > 0 ? b.reshape(x, wanted) : x;
  }
  return b.replace(with_unit_axes(b, b.remake(node, inputs).front(), shape));
}

// The simplifier moves a TRANSPOSE only for a gain that it can see. These moves are free, and may reach the weights.
DEFINE_PATTERN(sink_transpose_freely,
               "Moves a TRANSPOSE below an elementwise operator, if no other operand then needs one",
               .ops = broadcasting_operators()) {
  const auto is_free = [](const Tensor* x) {
    return x->is_constant() ||
           std::ranges::count(open_shape(x), 1) >= x->rank() - (x->rank() > 0 && x->is_dynamic(0) ? 2 : 1);
  };
  Tensors others = node.inputs();
  std::erase_if(others, is_free);
  if (others.size() != 1 || others[0]->only_reader() == nullptr || !transposition_of(others[0]) ||
      open_shape(others[0]) != open_shape(node.output()))
    return no_match();
  return transforms::sink_transpose().apply(node, b);
}

DEFINE_PATTERN(sink_transpose_of_rows, "Moves a TRANSPOSE below a function of rows that it leaves whole",
               .ops = {Op::SOFTMAX, Op::LOG_SOFTMAX, Op::FULLY_CONNECTED}) {
  const std::optional<Integers> order = transposition_of(node.input());
  if (!order || node.input()->only_reader() == nullptr || order->back() != node.input()->rank() - 1 ||
      (node.op == Op::FULLY_CONNECTED && !node.options[opt::keep_num_dims]))
    return no_match();
  return b.replace(b.transpose(b.remake(node, {{In::data, node.input()->producer()->input()}}).front(), *order));
}

// FULLY_CONNECTED(RESHAPE(TRANSPOSE(x)), w)  ->  FULLY_CONNECTED(RESHAPE(x), w with its columns in another order)
DEFINE_PATTERN(transpose_into_next_layer, "Folds the TRANSPOSE of a flattened image into the weights that read it",
               .exactness = Exactness::within_rounding, .ops = {Op::FULLY_CONNECTED}) {
  const Node* flatten = sole_producer(node.input(), {Op::RESHAPE});
  const std::optional<Integers> order = flatten != nullptr ? transposition_of(flatten->input()) : std::nullopt;
  if (!order || !has_own_float_weights(node) || !ops::has_constant_parameters(*flatten)) return no_match();
  const int first = unmoved_axes(*order);
  const Shape image = open_shape(flatten->input()), matrix = node.input(In::weights)->shape();
  Shape row(image.begin() + first, image.end());
  if (row.empty() || std::ranges::count(row, dynamic_dim) > 0 || matrix[1] % row.elements() != 0) return no_match();
  const Integers back = transforms::sorting_order(trailing_order(*order, first, 1));
  Tensor* weights =
      b.reshape(b.transpose(b.reshape(node.input(In::weights), row.with_inserted(0, dynamic_dim)), back), matrix);
  Tensor* rows = b.remake(*flatten, {{In::data, flatten->input()->producer()->input()}}).front();
  return b.replace(b.remake(node, {{In::data, rows}, {In::weights, weights}}));
}

// TRANSPOSE(RESHAPE(FULLY_CONNECTED(x, w)))  ->  RESHAPE(FULLY_CONNECTED(x, w with its rows in another order))
DEFINE_PATTERN(transpose_into_previous_layer,
               "Folds the TRANSPOSE of an unflattened image into the weights that make it", .ops = {Op::TRANSPOSE}) {
  const Node* unflatten = sole_producer(node.input(), {Op::RESHAPE});
  const Node* layer = unflatten != nullptr ? sole_producer(unflatten->input(), {Op::FULLY_CONNECTED}) : nullptr;
  const std::optional<Integers> order = transposition_of(node.output());
  if (layer == nullptr || !order || !has_own_float_weights(*layer)) return no_match();
  const int first = unmoved_axes(*order);
  const Shape image = open_shape(node.input()), row(image.begin() + first, image.end());
  if (row.empty() || std::ranges::count(row, dynamic_dim) > 0 ||
      layer->input(In::weights)->shape()[0] % row.elements() != 0)
    return no_match();
  Tensors inputs = layer->inputs();
  for (size_t i = 1; i < inputs.size() && inputs[i] != nullptr; ++i) {
    const Shape shape = inputs[i]->shape(),
                cells = row.with_inserted(row.rank(), shape.elements(1, shape.rank())).with_inserted(0, dynamic_dim);
    Integers moved = trailing_order(*order, first, 1);
    moved.push_back(std::ssize(moved));
    inputs[i] = b.reshape(b.transpose(b.reshape(inputs[i], cells), moved), shape);
  }
  return b.replace(b.reshape(b.remake(*layer, inputs).front(), open_shape(node.output())));
}

// What remains of the TRANSPOSE, if anything, then moves whole rows.
DEFINE_PATTERN(transpose_as_adjoint, "Folds the swap of the last two axes of a product's right operand into adj_y",
               .ops = {Op::BATCH_MATMUL}) {
  Tensor* right = node.input(In::rhs);
  std::optional<Integers> order = transposition_of(right);
  if (!order || order->end()[-2] != right->rank() - 1 || right->only_reader() == nullptr || node.options[opt::adj_y])
    return no_match();
  std::swap(order->end()[-2], order->back());
  return b.replace(b.remake(node, {{In::rhs, b.transpose(right->producer()->input(), *order)}}, {{opt::adj_y, true}}));
}

DEFINE_PATTERN(unit_transpose_as_view,
               "Replaces a TRANSPOSE that moves only axes of size 1 with a view, if shapes are dynamic too",
               .ops = {Op::TRANSPOSE}) {
  std::optional<Integers> order = transposition_of(node.output());
  if (!order) return no_match();
  std::erase_if(*order, [shape = open_shape(node.input())](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(*order) ? b.replace(with_unit_axes(b, node.input(), open_shape(node.output())))
                                        : no_match();
}

const Patterns& layout_patterns() {
  static const Patterns patterns{&merge_unit_views(),          &sink_unit_view(),
                                 &sink_transpose_freely(),     &sink_transpose_of_rows(),
                                 &transpose_into_next_layer(), &transpose_into_previous_layer(),
                                 &transpose_as_adjoint(),      &unit_transpose_as_view()};
  return patterns;
}

}  // namespace opfit::importer

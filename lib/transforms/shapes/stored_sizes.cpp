#include "transforms/shapes/stored_sizes.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

std::optional<Shape> inferred_if_valid(const Node& node) {
  try {
    return ops::infer_shapes(node).value_or(ops::Shapes{{}}).at(0);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A RESHAPE merges and splits runs of axes. A run that became one axis can follow its new size; one that was split
// cannot.
std::optional<Shape> regrouped(const Shape& old_input, const Shape& new_input, Shape result) {
  int in = 0;
  for (int out = 0; out < result.rank(); ++out) {
    if (result[out] == 1) continue;
    const int first = out;
    Dim before = 1, now = 1, made = result[out];
    while (before != made) {
      if (before > made ? out + 1 == result.rank() : in == old_input.rank()) return std::nullopt;
      if (before > made) {
        made = checked_mul(made, result[++out]);
        continue;
      }
      if (old_input[in] == 1 && new_input[in] != 1) return std::nullopt;
      before = checked_mul(before, old_input[in]);
      now = checked_mul(now, new_input[in++]);
    }
    if (now != before && out != first) return std::nullopt;
    if (out == first) result[out] = now;
  }
  return result.elements() == new_input.elements() ? std::optional(result) : std::nullopt;
}

// Whether the operator works along an axis, so that each result depends on several positions of it.
bool works_along(const Node& node, int axis) {
  const int rank = node.input(In::data)->rank();
  if (node.op == Op::FULLY_CONNECTED) return axis == rank - 1 && rank > 1;
  ops::AxisMap map;
  if (!ops::infer_shapes(node, &map) || map.size() != node.output()->shape().size() || ops::is_view(node)) return false;
  for (const std::vector<ops::AxisSource>& sources : map)
    for (const ops::AxisSource& source : sources)
      if (source.input == node.position(In::data) && source.axis == axis)
        // SPACE_TO_BATCH_ND and its like resize the batch, and keep its samples apart.
        return source.link == ops::Link::resized
                   ? ops::find_definition(node)->axes.takes_any_order
                   : source.link != ops::Link::same && source.link != ops::Link::broadcast;
  return true;
}

}  // namespace

void StoredSizes::remember(const Tensor* tensor, const Tensor& as_it_was) {
  old_shapes_.try_emplace(tensor, has_known_shape(as_it_was) ? std::optional(as_it_was.shape()) : std::nullopt);
}

const Shape* StoredSizes::old_shape(const Tensor* tensor) const {
  const auto found = old_shapes_.find(tensor);
  if (found == old_shapes_.end()) return has_known_shape(*tensor) ? &tensor->shape() : nullptr;
  const std::optional<Shape>& shape = found->second;
  return shape && shape->elements() > 0 ? &*shape : nullptr;
}

std::vector<int> StoredSizes::changed_axes(const Tensor* tensor) const {
  std::vector<int> axes;
  const Shape* old = tensor != nullptr ? old_shape(tensor) : nullptr;
  for (int axis = 0; old != nullptr && old->rank() == tensor->rank() && axis < old->rank(); ++axis)
    if ((*old)[axis] != tensor->shape()[axis]) axes.push_back(axis);
  return axes;
}

Dim StoredSizes::rows_before(const Tensor* tensor) const {
  const auto found = rows_before_.find(tensor);
  return found != rows_before_.end() ? found->second : 1;
}

bool StoredSizes::update(Node& node, Rewriter& rewriter) {
  const auto has_changed = [&](const Tensor* input) { return !changed_axes(input).empty(); };
  if (ops::find_definition(node) == nullptr || std::ranges::none_of(node.inputs(), has_changed)) return false;
  ops::check_operands(node, *ops::find_definition(node));
  require(node.op != Op::ASSIGN_VARIABLE, "it stores a resized tensor in a variable, which keeps its old size");
  if (node.outputs().empty() || old_shape(node.output()) == nullptr || !ops::has_constant_parameters(node))
    return false;
  if (node.op == Op::FULLY_CONNECTED && !batch_) {
    const std::vector<int> axes = changed_axes(node.input());
    const Dim depth = node.input(In::weights)->shape().back();
    // It would silently take the extra values for more rows.
    if (!axes.empty() &&
        node.input()->shape().elements(axes.back() + 1, node.input()->rank()) % std::max<Dim>(depth, 1) != 0)
      fail("its weights are for ", depth, " values, but its input is now ", node.input()->shape());
  }

  if (node.op == Op::RESHAPE) return update_reshape(node, rewriter);
  if (node.op == Op::CONCATENATION || node.op == Op::PACK) return update_parts(node, rewriter);
  if (node.op == Op::AVERAGE_POOL_2D || node.op == Op::MAX_POOL_2D) return update_window(node);
  const auto parameter = updated_parameter(node);
  if (!parameter || parameter->second == node.input(parameter->first)->value().integers()) return false;
  Tensor* old = node.input(parameter->first);
  Tensor* updated = Builder(rewriter.editor(), &node).constant(Array::of_integers(old->type, parameter->second));
  rewriter.editor().set_input(&node, parameter->first, updated);
  rewriter.editor().sweep({old});
  return true;
}

// The batch keeps its place in memory order. It goes to the result's axis that starts there, or that spans it.
std::optional<Shape> StoredSizes::reshaped_batch(const Node& node) {
  const std::vector<int> axes = changed_axes(node.input());
  if (axes.size() != 1 || !batch_) return std::nullopt;
  const auto [from, to] = *batch_;
  const Dim before = old_shape(node.input())->elements(0, axes[0]) * rows_before(node.input());
  Shape shape = *old_shape(node.output());
  std::optional<int> spanning;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dim start = shape.elements(0, axis);
    if (before % start != 0 || start * shape[axis] % (before * from) != 0) continue;
    const bool is_exactly_the_batch = start == before && shape[axis] == from;
    if (!spanning || is_exactly_the_batch) spanning = axis;
    if (is_exactly_the_batch || before == 1) break;
  }
  if (!spanning) return std::nullopt;
  rows_before_[node.output()] = before / shape.elements(0, *spanning);
  return shape.with(*spanning, checked_mul(shape[*spanning] / from, to));
}

bool StoredSizes::update_reshape(Node& node, Rewriter& rewriter) {
  const Tensor* x = node.input();
  if (changed_axes(x).empty()) return false;
  const Shape& old_result = *old_shape(node.output());
  const std::optional<Shape> as_stored = inferred_if_valid(node);
  const std::optional<Shape> intended =
      batch_ ? reshaped_batch(node) : regrouped(*old_shape(x), x->shape(), old_result);
  if (!intended) {
    // A -1 can take up the change, unless that turns it into a batch.
    const bool invents_batch =
        as_stored && !as_stored->empty() && old_result.rank() > 1 && old_result[0] == 1 && (*as_stored)[0] != 1;
    if (!as_stored || invents_batch)
      fail("it stores the shape ", old_result, ", and it is not clear what that becomes for the input ", x->shape());
    return false;
  }
  if (intended == as_stored) return false;

  if (node.options.has(opt::new_shape)) node.options.set({opt::new_shape, Integers(*intended)});
  if (Tensor* old = node.optional_input(In::shape)) {
    rewriter.editor().set_input(&node, node.position(In::shape), Builder(rewriter.editor(), &node).int32s(*intended));
    rewriter.editor().sweep({old});
  }
  return true;
}

Tensor* StoredSizes::repeated_for_batch(Builder& b, Tensor* tensor, const Tensor* like) const {
  const std::vector<int> axes = changed_axes(like);
  if (!batch_ || batch_->from != 1 || axes.size() != 1 || !changed_axes(tensor).empty() ||
      tensor->rank() != like->rank() || tensor->shape()[axes[0]] != (*old_shape(like))[axes[0]] ||
      rows_before(like) != 1 || !has_known_shape(*tensor))
    return nullptr;
  require(batch_->to <= 65536, "it would repeat ", in_quotes(tensor->name), " ", batch_->to, " times");
  return b.concatenate(Tensors(batch_->to, tensor), axes[0]);
}

// Such as a class token, which is stored once and concatenated to each sample.
bool StoredSizes::update_parts(Node& node, Rewriter& rewriter) const {
  const Tensor* like =
      *std::ranges::find_if(node.inputs(), [&](const Tensor* input) { return !changed_axes(input).empty(); });
  if (node.op == Op::CONCATENATION && changed_axes(like)[0] == like->shape().axis(node.options[opt::axis]))
    return false;
  bool changed = false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Tensor* part = node.input(i);
    Builder b(rewriter.editor(), &node, update_stored_size().name);
    const std::vector<int> axes = changed_axes(like);
    if (part->rank() == like->rank() && part->shape()[axes[0]] == like->shape()[axes[0]]) continue;
    if (Tensor* repeated = repeated_for_batch(b, part, like)) {
      rewriter.editor().set_input(&node, i, repeated);
      rewriter.editor().sweep({part});
      changed = true;
    }
  }
  return changed;
}

// A window that covered the whole image was a global pooling.
bool StoredSizes::update_window(Node& node) const {
  const Shape& before = *old_shape(node.input());
  const Shape& now = node.input()->shape();
  if (batch_ || now.rank() != 4 || old_shape(node.output())->elements(1, 3) != 1 ||
      (now[1] == before[1] && now[2] == before[2]) || node.options[opt::filter_height] != before[1] ||
      node.options[opt::filter_width] != before[2])
    return false;
  node.options = node.options.with(
      {{opt::filter_height, now[1]}, {opt::filter_width, now[2]}, {opt::stride_h, now[1]}, {opt::stride_w, now[2]}});
  return true;
}

// The position of the input that holds the sizes, and its new contents.
std::optional<std::pair<size_t, Integers>> StoredSizes::updated_parameter(const Node& node) const {
  using enum fb::BuiltinOperator;
  const bool resizes = node.op == RESIZE_BILINEAR || node.op == RESIZE_NEAREST_NEIGHBOR;
  const bool slices = node.op == SLICE || node.op == STRIDED_SLICE;
  if (!resizes && !slices && node.op != TRANSPOSE_CONV && node.op != BROADCAST_TO) return std::nullopt;
  if (node.op == STRIDED_SLICE && (node.options[opt::ellipsis_mask] != 0 || node.options[opt::new_axis_mask] != 0))
    return std::nullopt;

  const size_t position = node.position(node.op == STRIDED_SLICE ? In::end : resizes || slices ? In::size : In::shape);
  const Tensor* x = node.input(In::data);
  Shape sizes(node.input(position)->value().integers());
  for (const int axis : changed_axes(x)) {
    const Dim before = (*old_shape(x))[axis];
    const Dim now = x->shape()[axis];
    const bool is_spatial = axis == 1 || axis == 2;
    if (slices && axis < std::min(sizes.rank(), 32)) {
      const auto has_bit = [&](opt::Field<int64_t> mask) {
        return node.op == STRIDED_SLICE && (node.options[mask] >> axis & 1) != 0;
      };
      const bool starts_at_0 = has_bit(opt::begin_mask) || Shape(node.input(In::begin)->value().integers())[axis] == 0;
      if (starts_at_0 && sizes[axis] == before && !has_bit(opt::shrink_axis_mask) && !has_bit(opt::end_mask))
        sizes[axis] = now;
    } else if (resizes && is_spatial) {
      const Dim old_size = (*old_shape(node.output()))[axis];
      if (old_size > before && old_size % before == 0) sizes[axis - 1] = checked_mul(old_size / before, now);
    } else if (node.op == TRANSPOSE_CONV && axis < 3) {
      const Dim stride = is_spatial ? node.options[axis == 1 ? opt::stride_h : opt::stride_w] : 1;
      sizes[axis] = checked_add((*old_shape(node.output()))[axis], checked_mul(now - before, stride));
    } else if (node.op == BROADCAST_TO && sizes.rank() >= x->rank()) {
      if (Dim& size = sizes[sizes.rank() - x->rank() + axis]; size == before) size = now;
    }
  }
  return std::pair(position, Integers(sizes));
}

bool StoredSizes::mixes_samples(const Node& node) {
  const ops::Definition* definition = ops::find_definition(node);
  if (!batch_ || definition == nullptr || definition->kind == ops::OperatorKind::shape_only) return false;
  const auto carrier =
      std::ranges::find_if(node.inputs(), [&](const Tensor* input) { return !changed_axes(input).empty(); });
  if (carrier == node.inputs().end()) return false;
  const std::vector<int> data_axes = changed_axes(node.optional_input(In::data));
  if (!data_axes.empty() && works_along(node, data_axes[0])) return true;

  const int axis_in = changed_axes(*carrier)[0];
  for (const Tensor* output : node.outputs()) {
    if (!output->is_used() || old_shape(output) == nullptr) continue;
    const std::vector<int> axes = changed_axes(output);
    if (axes.size() != 1 || output->shape()[axes[0]] * batch_->from != (*old_shape(output))[axes[0]] * batch_->to)
      return true;
    // A FULLY_CONNECTED that flattens its input is a RESHAPE too.
    if (node.op == Op::FULLY_CONNECTED && output->rank() != (*carrier)->rank())
      rows_before_[output] = old_shape(*carrier)->elements(0, axis_in) * rows_before(*carrier);
    else if (node.op != Op::RESHAPE)
      pass_on(*carrier, output);
  }
  return false;
}

bool resize_state(const Node& node, std::optional<BatchChange> batch) {
  bool changed = false;
  for (Tensor* state : node.inputs()) {
    if (state == nullptr || !state->is_variable || state->rank() != 2) continue;
    Dim rows = batch && state->shape()[0] == batch->from ? batch->to : state->shape()[0];
    if (node.op == Op::UNIDIRECTIONAL_SEQUENCE_LSTM && node.input()->rank() == 3)
      rows = node.input()->shape()[node.options[opt::time_major] ? 1 : 0];
    if (node.op == Op::SVDF && node.input()->rank() == 2) rows = node.input()->shape()[0];
    const bool is_recurrent = node.op == Op::UNIDIRECTIONAL_SEQUENCE_LSTM || node.op == Op::SVDF;
    if (rows == state->shape()[0] || (!is_recurrent && ops::find_definition(node) != nullptr)) continue;
    state->type.shape[0] = rows;
    state->dim_names.clear();
    changed = true;
  }
  return changed;
}

const Pattern& update_stored_size() {
  static const Pattern pattern{.name = "update-stored-size",
                               .summary = "Updates a size that an operator stores, to follow --input-shape"};
  return pattern;
}

}  // namespace opfit::transforms

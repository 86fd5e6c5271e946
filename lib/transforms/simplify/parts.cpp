// Simplifies operators that take a tensor apart, or put one together.
#include "ops/inference.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::transforms {
namespace {

// The axis of a static CONCATENATION that only copies.
std::optional<int> copying_axis(const Node* node) {
  if (node == nullptr || node->op != Op::CONCATENATION || !has_known_input_shapes(*node)) return std::nullopt;
  ops::check_node(*node);
  const auto is_copied = [&](const Tensor* part) { return part->quant() == node->output()->quant(); };
  if (node->options.activation() != Activation::NONE || !std::ranges::all_of(node->inputs(), is_copied))
    return std::nullopt;
  return node->input()->shape().axis(node->options[opt::axis]);
}

}  // namespace

// GATHER(x, [3, 4, 5])  ->  RESHAPE(SLICE(x))
DEFINE_PATTERN(gather_as_view,
               "Replaces a GATHER or GATHER_ND of consecutive constant indices with the SLICE or RESHAPE that it is",
               .ops = {Op::GATHER, Op::GATHER_ND}) {
  Tensor* x = node.input();
  if (!node.input(In::indices)->is_plain_constant() || !has_known_shape(*x) || x->quant() != node.output()->quant())
    return no_match();
  if (node.op == Op::GATHER && node.options[opt::batch_dims] != 0) return no_match();
  require_fixed_layout(node, x);
  const Shape& shape = x->shape();
  const int axis = node.op == Op::GATHER ? shape.axis(node.options[opt::axis]) : 0;
  const int depth = node.op == Op::GATHER ? 1 : static_cast<int>(node.input(In::indices)->shape().back());
  const Dim count = depth > 0 ? node.input(In::indices)->shape().elements() / depth : 0;
  Dim first = 0;
  for (Dim i = 0; i < count; ++i) {
    Dim place = 0;
    for (int k = 0; k < depth; ++k) {
      const Dim index =
          load_integer(node.input(In::indices)->dtype(), node.input(In::indices)->data.data(), i * depth + k);
      if (index < 0 || index >= shape[axis + k]) return no_match();
      place = place * shape[axis + k] + index;
    }
    if (i == 0) first = place;
    if (place != first + i) return no_match();
  }
  if (count == 0) return no_match();
  if (depth > 1) x = b.reshape(x, {shape.elements(0, depth), shape.elements(depth, shape.rank())});
  return b.replace(b.reshape(take_range(b, x, axis, {first, count, 1}), node.output()->shape()));
}

// SELECT_V2([no, yes, no, no], x, y)  ->  CONCATENATION(y[:1], x[1:2], y[2:])
DEFINE_PATTERN(select_as_concatenation,
               "Replaces a SELECT_V2 whose constant condition picks up to three ranges of an axis with those ranges",
               .ops = {Op::SELECT_V2}) {
  constexpr size_t max_runs = 3;
  const Tensor* condition = node.input();
  if (!condition->is_plain_constant() || node.output()->type.is_quantized() || node.output()->rank() == 0)
    return no_match();
  require_fixed_layout(node, node.output());
  const Shape &shape = node.output()->shape(), mask = condition->shape().widened(shape.rank());
  const int axis = static_cast<int>(std::ranges::max_element(mask) - mask.begin());
  if (mask[axis] != mask.elements()) return no_match();
  const Integers flags = condition->value().integers();
  Tensors parts;
  for (auto run = flags.begin(), end = run; run != flags.end(); run = end) {
    if (parts.size() == max_runs) return no_match();
    end = std::find_if(run, flags.end(), [&](int64_t flag) { return (flag != 0) != (*run != 0); });
    const Dim size = flags.size() == 1 ? shape[axis] : end - run;
    Tensor* part = node.input(*run != 0 ? In::data : In::otherwise);
    part = b.reshape(part, part->shape().widened(shape.rank()));
    if (part->shape()[axis] > 1) part = take_range(b, part, axis, {run - flags.begin(), size, 1});
    const Shape whole = shape.with(axis, size);
    parts.push_back(part->shape() == whole ? part : b.make(Op::BROADCAST_TO, {part, b.int32s(whole)}));
  }
  return b.replace(b.concatenate(parts, axis));
}

// CONCATENATION(CONCATENATION(a, b), nothing, c)  ->  CONCATENATION(a, b, c)
DEFINE_PATTERN(flatten_concatenation, "Merges nested CONCATENATIONs, and removes their empty inputs",
               .ops = {Op::CONCATENATION}) {
  constexpr size_t max_flat_parts = 64;
  const std::optional<int> axis = copying_axis(&node);
  if (!axis) return no_match();
  Tensors parts = node.inputs();
  std::erase_if(parts, [](const Tensor* part) { return part->shape().elements() == 0; });
  if (parts.empty()) return no_match();
  if (parts != node.inputs()) return b.replace(b.concatenate(parts, *axis));
  parts.clear();
  for (Tensor* part : node.inputs()) {
    const Node* inner = sole_producer(part, {Op::CONCATENATION});
    if (copying_axis(inner) == axis)
      parts.insert(parts.end(), inner->inputs().begin(), inner->inputs().end());
    else
      parts.push_back(part);
  }
  return parts == node.inputs() || parts.size() > max_flat_parts ? no_match() : b.replace(b.concatenate(parts, *axis));
}

// SLICE(CONCATENATION(a, b, c))  ->  SLICE(b), or CONCATENATION(a, b)
DEFINE_PATTERN(slice_of_concatenation, "Makes a SLICE of a CONCATENATION read the parts that it covers",
               .ops = {Op::SLICE}) {
  const Node* whole = node.input()->producer();
  const std::optional<int> axis =
      whole != nullptr && whole->inputs().size() <= 256 ? copying_axis(whole) : std::nullopt;
  if (!axis || node.input()->quant() != node.output()->quant()) return no_match();
  require_fixed_layout(node, node.input());
  const auto [begin, count, step] = slicing_of(node).ranges.at(*axis);
  if (node.input()->shape().with(*axis, count) != node.output()->shape()) return no_match();
  Tensors parts;
  Dim start = 0;
  for (Tensor* part : whole->inputs()) {
    const Dim end = start + part->shape()[*axis];
    if (start <= begin && begin + count <= end) return b.replace(take_range(b, part, *axis, {begin - start, count, 1}));
    if (start < begin + count && end > begin) {
      if (start < begin || end > begin + count) return no_match();
      parts.push_back(part);
    }
    start = end;
  }
  return b.replace(b.concatenate(parts, *axis));
}

}  // namespace opfit::transforms

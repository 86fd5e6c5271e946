// Reorders operators so that less is computed, or the same in fewer calls.
#include "ops/axes.hpp"
#include "ops/inference.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::transforms {
namespace {

struct Cut {
  int axis;
  Dim begin;
  Dim count;
};

// The one axis that a static SLICE shortens.
std::optional<Cut> cut_by(const Node* slice) {
  if (slice == nullptr || slice->op != Op::SLICE || !has_known_input_shapes(*slice) ||
      !ops::has_constant_parameters(*slice) || slice->input()->quant() != slice->output()->quant())
    return std::nullopt;
  ops::check_node(*slice);
  std::vector<Cut> cuts;
  for (int axis = 0; const auto& [begin, count, step] : slicing_of(*slice).ranges) {
    if (count != slice->input()->shape()[axis]) cuts.push_back({axis, begin, count});
    ++axis;
  }
  return cuts.size() == 1 && cuts[0].count > 0 ? std::optional(cuts[0]) : std::nullopt;
}

// A dynamic-range convolution takes its scale from the whole image.
bool treats_parts_alike(const Node& node) {
  return !ops::is_layer(node) || node.op == Op::FULLY_CONNECTED ||
         is_float(node.input(In::weights)->dtype()) == is_float(node.input(In::data)->dtype());
}

const Node* past_view(const Node* node) {
  return node != nullptr && ops::is_view(*node) ? node->input()->producer() : node;
}

// The rows that `reader` takes from its input for a layer like `layer`, as a number of elements.
Dim elements_for_sibling(const Node* reader, const Node& layer) {
  const Tensor* rows = reader->input();
  for (int steps = 0; steps < 2 && reader != nullptr && (reader->op == Op::SLICE || ops::is_view(*reader)); ++steps) {
    rows = reader->output();
    reader = rows->only_reader();
  }
  const bool is_sibling = reader != nullptr && reader->op == layer.op && reader->options == layer.options &&
                          reader->inputs() == layer.inputs_with({{In::data, reader->input()}}) &&
                          reader->input() == rows && reader->output()->quant() == layer.output()->quant();
  return is_sibling ? rows->shape().elements() : 0;
}

}  // namespace

// SLICE(OP(x))  ->  OP(SLICE(x)), as for the last token's logits
DEFINE_PATTERN(hoist_slice, "Moves a SLICE that keeps at most half of a tensor ahead of the operator that computes it",
               .ops = {Op::SLICE}) {
  const std::optional<Cut> cut = cut_by(&node);
  const Node* source = node.input()->only_reader() != nullptr ? node.input()->producer() : nullptr;
  if (!cut || source == nullptr || 2 * cut->count > node.input()->shape()[cut->axis] || source->outputs().size() != 1 ||
      !has_known_input_shapes(*source) || ops::may_have_effects(*source) || source->op == Op::CUSTOM)
    return no_match();
  ops::check_node(*source);
  const Shape &whole = node.input()->shape(), &kept = node.output()->shape();
  if (ops::is_view(*source)) {
    const Shape& before = source->input()->shape();
    for (int axis = 0; axis < before.rank() && source->input()->only_reader() != nullptr; ++axis)
      if (before[axis] == whole[cut->axis] && before.elements(0, axis) == whole.elements(0, cut->axis) &&
          source->input()->quant() == node.input()->quant() && source->input()->producer() != nullptr &&
          ops::is_layer(*source->input()->producer()))
        return b.replace(b.reshape(b.slice(source->input(), axis, cut->begin, cut->count), kept));
    return no_match();
  }

  ops::AxisMap axes;
  if (ops::has_trait(*source, ops::moves_values) || !treats_parts_alike(*source) ||
      !ops::infer_shapes(*source, &axes) || std::ssize(axes) != whole.rank() || axes[cut->axis].empty())
    return no_match();
  Tensors inputs = source->inputs();
  for (const ops::AxisSource& from : axes[cut->axis]) {
    Tensor*& input = inputs[from.input];
    if (from.link == ops::Link::broadcast && input->shape()[from.axis] == 1) continue;
    if ((from.link != ops::Link::same && from.link != ops::Link::broadcast) || input->quant().is_per_channel() ||
        (input->is_constant() && !ops::has_trait(*source, ops::elementwise)))
      return no_match();
    input = b.slice(input, from.axis, cut->begin, cut->count);
  }
  return b.replace(b.remake(*source, inputs));
}

// MEAN(CONV_2D(x))  ->  CONV_2D(MEAN(x))
DEFINE_PATTERN(hoist_pooling, "Moves a float average over pixels ahead of a 1x1 CONV_2D that has no activation",
               .exactness = Exactness::within_rounding, .ops = {Op::AVERAGE_POOL_2D, Op::MEAN}) {
  const Node* layer = sole_producer(node.input(), {Op::CONV_2D});
  if (layer == nullptr || !has_known_input_shapes(*layer) || node.output()->rank() != 4 ||
      layer->input(In::weights)->dtype() != DType::FLOAT32 || layer->options.activation() != Activation::NONE ||
      node.options.activation() != Activation::NONE)
    return no_match();
  const Shape &image = layer->input()->shape(), &filter = layer->input(In::weights)->shape();
  const Shape& pooled = node.output()->shape();
  if (filter[1] * filter[2] != 1 || image.with(3, filter[0]) != node.input()->shape() || pooled[3] != filter[0] ||
      2 * pooled.elements() > node.input()->shape().elements())
    return no_match();
  return b.replace(b.remake(*layer, {{In::data, b.remake(node, {{In::data, layer->input()}})[0]}}));
}

// CONV_2D(CONCATENATION(RESIZE(pixel), x), w)  ->  CONV_2D(pixel, w[..., :n]) + CONV_2D(x, w[..., n:])
DEFINE_PATTERN(
    convolve_before_repeating,
    "Applies a float 1x1 CONV_2D only once to the channels that are one pixel resized, as in DeepLab's image pooling",
    .exactness = Exactness::within_rounding, .ops = {Op::CONV_2D}, .harms_quantization = true) {
  const Node* joined = sole_producer(node.input(), {Op::CONCATENATION});
  Tensor* filter = node.input(In::weights);
  if (joined == nullptr || joined->inputs().size() < 2 || !has_known_input_shapes(*joined) ||
      !is_float_constant(filter) || filter->only_reader() == nullptr ||
      joined->options.activation() != Activation::NONE)
    return no_match();
  const Shape& image = node.input()->shape();
  if (filter->shape() != Shape{node.output()->shape()[3], 1, 1, image[3]} ||
      node.output()->shape().with(3, image[3]) != image || joined->input()->shape()[3] == image[3])
    return no_match();
  for (const bool is_first : {true, false}) {
    Tensors others = joined->inputs();
    const Node* resize =
        sole_producer(is_first ? others.front() : others.back(), {Op::RESIZE_BILINEAR, Op::RESIZE_NEAREST_NEIGHBOR});
    if (resize == nullptr || !has_known_input_shapes(*resize) || resize->input()->shape().elements(1, 3) != 1) continue;
    others.erase(is_first ? others.begin() : others.end() - 1);
    const Dim repeated = resize->input()->shape()[3], rest = image[3] - repeated;
    const auto convolve = [&](Tensor* x, Dim first, Dim count, Tensor* bias) {
      return b.remake(node, {x, b.slice(filter, 3, first, count), bias},
                      {{opt::fused_activation_function, Activation::NONE}})[0];
    };
    const Dim outputs = filter->shape()[0];
    Tensor* zeros = b.floats(std::vector<float>(outputs), {outputs});
    Tensor* bias = node.optional_input(In::bias);
    Tensor* once = convolve(resize->input(), is_first ? 0 : rest, repeated, bias != nullptr ? bias : zeros);
    Tensor* each =
        convolve(others.size() == 1 ? others[0] : b.concatenate(others, 3), is_first ? repeated : 0, rest, zeros);
    return b.replace(b.make(Op::ADD, {each, once}, {{opt::fused_activation_function, node.options.activation()}}));
  }
  return no_match();
}

// FULLY_CONNECTED(x[0], w), FULLY_CONNECTED(x[1], w), ...  ->  slices of FULLY_CONNECTED(x, w)
// Each layer is replaced in turn, and the clean-up merges the copies of the new one.
DEFINE_PATTERN(merge_sibling_layers,
               "Computes FULLY_CONNECTED layers that share their weights and read the rows of one tensor as one, as in "
               "an unrolled RNN",
               .ops = {Op::FULLY_CONNECTED}) {
  constexpr size_t max_readers = 2048;
  const Node* slice = past_view(node.input()->producer());
  const std::optional<Cut> cut = cut_by(slice);
  if (!cut || node.outputs().size() != 1 || !has_known_input_shapes(node)) return no_match();
  Tensor* all = slice->input();
  const Dim depth = node.input(In::weights)->shape()[1], step = all->shape().elements(cut->axis + 1, all->rank());
  if (all->shape().elements(0, cut->axis) != 1 || step % depth != 0 || all->quant() != node.input()->quant() ||
      all->uses().size() > max_readers)
    return no_match();
  Dim covered = 0;
  for (const Use& use : all->uses()) covered += use.operand == 0 ? elements_for_sibling(use.node, node) : 0;
  if (covered < all->shape().elements()) return no_match();

  Tensor* merged = b.remake(node, {{In::data, b.reshape(all, {all->shape().elements() / depth, depth})}})[0];
  const Dim rows = step / depth;
  return b.replace(b.reshape(b.slice(merged, 0, cut->begin * rows, cut->count * rows), node.output()->shape()));
}

}  // namespace opfit::transforms

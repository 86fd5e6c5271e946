#include "rewrite/builder.hpp"
#include "rewrite/lowerings.hpp"

// Rarer operators from their more common relatives.
namespace opfit::rewrite {
namespace {

// COS(x)  ->  1 - 2 * SQUARE(SIN(x / 2)). Unlike SIN(x + pi / 2), this stays accurate for a large x.
Outcome rewrite_cosine(const Node& node, Builder& b) {
  if (node.input()->dtype() != DType::FLOAT32) return no_match();
  Tensor* square = b.make(Op::SQUARE, {b.make(Op::SIN, {b.mul(node.input(), b.scalar(0.5F))})});
  return b.replace(b.add(b.mul(square, b.scalar(-2)), b.scalar(1)));
}

// CEIL(x)  ->  -FLOOR(-x)
Outcome rewrite_ceiling(const Node& node, Builder& b) {
  return b.replace(b.make(Op::NEG, {b.make(Op::FLOOR, {b.make(Op::NEG, {node.input()})})}));
}

// L2_POOL_2D(x)  ->  SQRT(AVERAGE_POOL_2D(SQUARE(x)))
Outcome rewrite_l2_pool(const Node& node, Builder& b) {
  if (node.input()->dtype() != DType::FLOAT32 || node.options.activation() != Activation::NONE) return no_match();
  const Operation average{.op = Op::AVERAGE_POOL_2D, .options = node.options};
  return b.replace(b.make(Op::SQRT, b.make_all(average, {b.make(Op::SQUARE, {node.input()})}, {Result()})));
}

// LOG_SOFTMAX(x)  ->  d - LOG(SUM(EXP(d))), where d = x - REDUCE_MAX(x)
Outcome rewrite_log_softmax(const Node& node, Builder& b) {
  Tensor* x = node.input();
  if (x->dtype() != DType::FLOAT32 || x->rank() == 0) return no_match();
  const auto reduce = [&](Op op, Tensor* values) {
    return b.make(op, {values, b.int32s({x->rank() - 1})}, {{"keep_dims", true}});
  };
  Tensor* below_peak = b.make(Op::SUB, {x, reduce(Op::REDUCE_MAX, x)});
  return b.replace(b.make(Op::SUB, {below_peak, b.make(Op::LOG, {reduce(Op::SUM, b.make(Op::EXP, {below_peak}))})}));
}

// SELECT(c, x, y)  ->  CAST(SELECT(c, CAST(x), CAST(y))); quantised values go through float instead
Outcome rewrite_byte_selection(const Node& node, Builder& b) {
  const Tensor* y = node.output();
  if (bit_width(y->dtype()) != 8) return no_match();
  if (node.input(1)->quant() != y->quant() || node.input(2)->quant() != y->quant())
    return decline("the values are quantised differently");
  const bool is_plain = y->quant().empty();
  const auto widened = [&](Tensor* x) {
    return is_plain ? b.cast(x, DType::INT32) : b.make(Op::DEQUANTIZE, {x}, {}, DType::FLOAT32);
  };
  const Tensors inputs{node.input(0), widened(node.input(1)), widened(node.input(2))};
  Tensor* chosen = b.make(node.op, inputs, {}, inputs[1]->dtype());
  return b.replace(is_plain ? b.cast(chosen, y->dtype()) : b.make(Op::QUANTIZE, {chosen}, {}, Result::like(y)));
}

// OP(bytes)  ->  CAST(OP(CAST(bytes))), in float, which holds each of them exactly
Outcome rewrite_plain_bytes(const Node& node, Builder& b) {
  Tensors inputs = node.inputs();
  Tensor*& data = inputs.at(node.op == Op::SPLIT ? 1 : 0);
  if (bit_width(data->dtype()) != 8 || !data->quant().empty()) return no_match();
  if (node.options.activation() != Activation::NONE) return no_match();
  data = b.cast(data, DType::FLOAT32);
  const bool searches = node.op == Op::ARG_MAX || node.op == Op::ARG_MIN;
  Tensors results = searches ? b.remake(node, inputs)
                             : b.make_all(node, inputs, std::vector<Result>(node.outputs().size(), DType::FLOAT32));
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.cast(results[i], node.output(i)->dtype());
  return b.replace(results);
}

// PADV2(x, value)  ->  CONCATENATION(constant, x, constant), along one axis after another
Outcome rewrite_filled_margins(const Node& node, Builder& b) {
  Tensor* x = node.input();
  const Tensor* filler = node.optional_input(2);
  if (filler == nullptr || !x->is_static() || x->quant() != node.output()->quant()) return no_match();
  if (!node.input(1)->is_plain_constant() || !filler->is_plain_constant())
    return decline("the paddings or their value are computed");
  if (x->dtype() == DType::INT64) return no_match();
  const double value = filler->value().reals().at(0);
  const Integers margins = node.input(1)->value().integers();
  for (int axis = 0; axis < x->rank(); ++axis) {
    Tensors parts{x};
    for (const size_t side : {0U, 1U}) {
      const Shape shape = x->shape().with(axis, margins.at(2 * static_cast<size_t>(axis) + side));
      if (shape[axis] == 0) continue;
      if (shape.elements() > largest_new_constant) return decline("a margin of ", shape, " is too large");
      parts.insert(
          side == 0 ? parts.begin() : parts.end(),
          b.constant(Array::of_reals(x->type.with_shape(shape), std::vector<double>(shape.elements(), value))));
    }
    x = b.concatenate(parts, axis);
  }
  return b.replace(x);
}

// CONV_2D([n, h, w, c])  ->  CONCATENATION(CONV_2D([1, h, w, c]), ...)
Outcome rewrite_grouped_batch(const Node& node, Builder& b) {
  Tensor* x = node.input();
  if (!x->is_static() || x->shape().at(0) < 2 || x->shape().at(3) == node.input(1)->shape().at(3)) return no_match();
  const Dim batch = x->shape()[0];
  if (batch > 256) return decline("a batch of ", batch, " is too large to take apart");
  Tensors images = b.make_all(Op::SPLIT, {b.int32(0), x}, {{"num_splits", batch}}, std::vector(batch, Result::like(x)));
  Tensors inputs = node.inputs();
  for (Tensor*& image : images) {
    inputs[0] = image;
    image = b.remake(node, inputs).front();
  }
  return b.replace(b.concatenate(images, 0));
}

}  // namespace

const Pattern& cos_from_sin() {
  static const Pattern pattern{.name = "cos-from-sin",
                               .summary = "COS comes from the SIN of half the angle",
                               .exactness = Exactness::within_rounding,
                               .ops = {Op::COS},
                               .apply = rewrite_cosine};
  return pattern;
}

const Pattern& ceil_from_floor() {
  static const Pattern pattern{.name = "ceil-from-floor",
                               .summary = "CEIL becomes FLOOR between two NEGs",
                               .ops = {Op::CEIL},
                               .apply = rewrite_ceiling};
  return pattern;
}

const Pattern& l2_pool_from_average() {
  static const Pattern pattern{.name = "l2-pool-from-average",
                               .summary = "L2_POOL_2D becomes SQUARE, AVERAGE_POOL_2D and SQRT",
                               .exactness = Exactness::within_rounding,
                               .ops = {Op::L2_POOL_2D},
                               .apply = rewrite_l2_pool};
  return pattern;
}

const Pattern& log_softmax_from_exp() {
  static const Pattern pattern{.name = "log-softmax-from-exp",
                               .summary = "LOG_SOFTMAX is written out with REDUCE_MAX, EXP, SUM and LOG",
                               .exactness = Exactness::within_rounding,
                               .ops = {Op::LOG_SOFTMAX},
                               .apply = rewrite_log_softmax};
  return pattern;
}

const Pattern& select_wider_values() {
  static const Pattern pattern{
      .name = "select-wider-values",
      .summary = "A selection among bool or 8-bit values is made in int32, or in float if they are quantised",
      .ops = {Op::SELECT, Op::SELECT_V2},
      .apply = rewrite_byte_selection};
  return pattern;
}

const Pattern& plain_bytes_as_float() {
  static const Pattern pattern{
      .name = "plain-bytes-as-float",
      .summary = "An operator that picks among bool or unquantised 8-bit values does so in float",
      .ops = {Op::MAX_POOL_2D, Op::ARG_MAX, Op::ARG_MIN, Op::SPLIT, Op::SPLIT_V, Op::RESIZE_NEAREST_NEIGHBOR,
              Op::SPACE_TO_DEPTH, Op::DEPTH_TO_SPACE},
      .apply = rewrite_plain_bytes};
  return pattern;
}

const Pattern& pad_with_constants() {
  static const Pattern pattern{.name = "pad-with-constants",
                               .summary = "PADV2 becomes CONCATENATION with constant margins",
                               .ops = {Op::PADV2},
                               .apply = rewrite_filled_margins};
  return pattern;
}

const Pattern& convolve_each_image() {
  static const Pattern pattern{.name = "convolve-each-image",
                               .summary = "A grouped CONV_2D over a batch is done one image at a time",
                               .ops = {Op::CONV_2D},
                               .apply = rewrite_grouped_batch};
  return pattern;
}

}  // namespace opfit::rewrite

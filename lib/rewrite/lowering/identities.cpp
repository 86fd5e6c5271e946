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

const Pattern& convolve_each_image() {
  static const Pattern pattern{.name = "convolve-each-image",
                               .summary = "A grouped CONV_2D over a batch is done one image at a time",
                               .ops = {Op::CONV_2D},
                               .apply = rewrite_grouped_batch};
  return pattern;
}

}  // namespace opfit::rewrite

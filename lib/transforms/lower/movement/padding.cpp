#include <algorithm>
#include <cmath>

#include "ops/operators.hpp"
#include "ops/window.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Tensor* padded_along(Builder& b, Tensor* x, int axis, Dim before, Dim after, float value) {
  const auto margin = [&](Dim width) { return plus(b, zeros_from(b, x, x->shape().with(axis, width)), value); };
  Tensors parts{x};
  if (before > 0) parts.insert(parts.begin(), margin(before));
  if (after > 0) parts.push_back(after == before ? parts.front() : margin(after));
  return b.concatenate(parts, axis);
}

Array filled_with(const Bytes& element, const Type& type) {
  std::vector<std::byte> bytes(type.byte_size());
  std::copy_n(element.data(), std::min(element.size(), bytes.size()), bytes.data());
  for (size_t done = element.size(); done < bytes.size(); done *= 2)
    std::copy_n(bytes.data(), std::min(done, bytes.size() - done), bytes.data() + done);
  return {type, Bytes::of(std::move(bytes))};
}

}  // namespace

// CONV_2D(x, SAME)  ->  CONV_2D(PAD(x), VALID)
DEFINE_PATTERN(uneven_padding_as_pad,
               "Replaces a convolution that has asymmetric SAME padding with PAD and a VALID convolution",
               .exactness = Exactness::finite_inputs, .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) {
  require_static_operands(node);
  const Shape& filter = node.input(1)->shape();
  const auto [rows, columns] = ops::Window::of(node.input()->shape(), node.options, filter[1], filter[2]);
  if (rows.pad_before == rows.pad_after && columns.pad_before == columns.pad_after) return no_match();
  const Integers paddings{0, 0, rows.pad_before, rows.pad_after, columns.pad_before, columns.pad_after, 0, 0};
  Tensors inputs = node.inputs();
  inputs[0] = b.make(Op::PAD, {inputs[0], b.int32s(paddings, {4, 2})});
  return b.replace(b.remake(node, inputs, {{opt::padding, Padding::VALID}}));
}

// PAD(x)  ->  CONCATENATION(SLICE(x) * 0, x, SLICE(x) * 0), along one axis after another
DEFINE_PATTERN(pad_by_concatenation, "Replaces PAD with a CONCATENATION of the input and zeroed slices of it",
               .exactness = Exactness::finite_inputs, .ops = {Op::PAD, Op::PADV2}) {
  require_static_floats(node);
  const Tensor* filler = node.optional_input(2);
  if (!node.input(1)->is_plain_constant()) return decline("the paddings are computed");
  if (filler != nullptr && !filler->is_plain_constant()) return decline("the padding value is computed");
  const float value = filler != nullptr ? static_cast<float>(filler->value().real()) : 0;
  if (!std::isfinite(value)) return decline("the padding value is ", value);

  const Integers paddings = node.input(1)->value().integers();
  Tensor* x = node.input();
  Shape shape = x->shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dim before = paddings.at(2 * static_cast<size_t>(axis));
    const Dim after = paddings.at(2 * static_cast<size_t>(axis) + 1);
    if (before == 0 && after == 0) continue;
    const bool merges = shape.rank() > 4;
    x = padded_along(b, merges ? b.reshape(x, shape.around(axis)) : x, merges ? 1 : axis, before, after, value);
    shape[axis] += before + after;
  }
  return b.replace(b.reshape(x, shape));
}

// PADV2(x, value)  ->  CONCATENATION(constant, x, constant), along one axis after another
DEFINE_PATTERN(pad_with_constants, "Replaces PAD or PADV2 with a CONCATENATION of the input and constants",
               .ops = {Op::PAD, Op::PADV2}) {
  Tensor* x = node.input();
  const Tensor* filler = node.optional_input(2);
  if (!has_known_shape(*x) || x->quant() != node.output()->quant() || x->dtype() == DType::INT64) return no_match();
  if (!node.input(1)->is_plain_constant() || (filler != nullptr && !filler->is_plain_constant()))
    return decline("the paddings or their value are computed");
  const Bytes element =
      filler != nullptr ? filler->data : Array::of_integers({x->dtype()}, {x->quant().zero_point()}).data;
  const Integers paddings = node.input(1)->value().integers();
  for (int axis = 0; axis < x->rank(); ++axis) {
    Tensors parts{x};
    for (const size_t side : {0U, 1U}) {
      const Shape shape = x->shape().with(axis, paddings.at(2 * static_cast<size_t>(axis) + side));
      if (shape[axis] == 0) continue;
      if (shape.elements() > largest_new_constant) return decline("padding of shape ", shape, " is too large");
      parts.insert(side == 0 ? parts.begin() : parts.end(),
                   b.constant(filled_with(element, x->type.with_shape(shape))));
    }
    x = b.concatenate(parts, axis);
  }
  return b.replace(x);
}

}  // namespace opfit::transforms

// PAD, PADV2, MIRROR_PAD and STABLEHLO_PAD.
#include <algorithm>
#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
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

DEFINE_PATTERN(pad_with_zeros, "Replaces a PADV2 of zeros with PAD", .ops = {Op::PADV2}) {
  const Tensor* value = node.input(In::value);
  if (!value->is_plain_constant() || value->value().real() != static_cast<double>(node.output()->quant().zero_point()))
    return no_match();
  return b.replace(b.make(Op::PAD, {node.input(), node.input(In::paddings)}, {}, Result::like(node.output())));
}

// PAD(x)  ->  CONCATENATION(SLICE(x) * 0, x, SLICE(x) * 0), along one axis after another
DEFINE_PATTERN(pad_by_concatenation, "Replaces PAD with a CONCATENATION of the input and zeroed slices of it",
               .exactness = Exactness::finite_inputs, .ops = {Op::PAD, Op::PADV2}) {
  require_static_floats(node);
  const Tensor* filler = node.optional_input(In::value);
  if (!node.input(In::paddings)->is_plain_constant()) return decline("the paddings are computed");
  if (filler != nullptr && !filler->is_plain_constant()) return decline("the padding value is computed");
  const float value = filler != nullptr ? static_cast<float>(filler->value().real()) : 0;
  if (!std::isfinite(value)) return decline("the padding value is ", value);

  const Integers paddings = node.input(In::paddings)->value().integers();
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
  const Tensor* filler = node.optional_input(In::value);
  if (!has_known_shape(*x) || x->quant() != node.output()->quant() || x->dtype() == DType::INT64) return no_match();
  if (!node.input(In::paddings)->is_plain_constant() || (filler != nullptr && !filler->is_plain_constant()))
    return decline("the paddings or their value are computed");
  const Bytes element =
      filler != nullptr ? filler->data : Array::of_integers({x->dtype()}, {x->quant().zero_point()}).data;
  const Integers paddings = node.input(In::paddings)->value().integers();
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

// MIRROR_PAD(x) by 2  ->  CONCATENATION(x[2], x[1], x, x[-2], x[-3]) for each axis
DEFINE_PATTERN(mirror_pad_as_slices, "Replaces MIRROR_PAD with concatenated slices", .ops = {Op::MIRROR_PAD}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const Integers paddings = constant_integers(node.input(In::paddings), "the paddings");
  const Dim edge = node.options[opt::mode] == fb::MirrorPadMode::REFLECT ? 1 : 0;
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    const Dim before = paddings.at(2 * static_cast<size_t>(axis));
    const Dim after = paddings.at(2 * static_cast<size_t>(axis) + 1);
    Tensors parts;
    if (before > 0) parts.push_back(take_range(b, x, axis, {before - 1 + edge, before, -1}));
    parts.push_back(x);
    if (after > 0) parts.push_back(take_range(b, x, axis, {x->shape()[axis] - 1 - edge, after, -1}));
    x = b.concatenate(parts, axis);
  }
  return b.replace(stored_as(b, x, node.output()));
}

DEFINE_PATTERN(stablehlo_pad_as_pad, "Replaces a STABLEHLO_PAD of the edges with PADV2", .ops = {Op::STABLEHLO_PAD}) {
  const Shape before(node.options[opt::edge_padding_low]), after(node.options[opt::edge_padding_high]);
  const Shape gaps(node.options[opt::interior_padding]);
  Integers amounts;
  for (int axis = 0; axis < node.input()->rank(); ++axis) {
    if (gaps[axis] != 0 || std::min(before[axis], after[axis]) < 0)
      return decline("it crops, or pads between elements");
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  }
  if (amounts.empty() || amounts.size() > 10) return decline("PADV2 takes ranks from 1 to 5");
  return b.replace(
      b.make(Op::PADV2, {node.input(), b.int32s(amounts, {node.input()->rank(), 2}), node.input(In::value)}));
}

}  // namespace opfit::transforms

// Resampling for NPUs that have neither GATHER nor floats.

#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/lower/quantized/bilinear_taps.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// GATHER(x, constant)  ->  TRANSPOSE, FULLY_CONNECTED by a matrix of zeros and ones, TRANSPOSE
DEFINE_PATTERN(gather_as_product,
               "Replaces an int8 or int16 GATHER that has constant indices with a FULLY_CONNECTED by zeros and ones",
               .ops = {Op::GATHER}) {
  constexpr Dim max_weights = Dim{1} << 20;
  Tensor* x = node.input();
  const bool is_signed = x->dtype() == DType::INT8 || (x->dtype() == DType::INT16 && x->quant().zero_point() == 0);
  if (!is_signed || !node.input(1)->is_plain_constant() || node.options[opt::batch_dims] != 0 || !has_moderate_scale(x))
    return no_match();
  require_static_operands(node);
  const Shape view = x->shape().around(x->shape().axis(node.options[opt::axis]));
  const Integers places = node.input(1)->value().integers();
  const Dim count = std::ssize(places);
  if (checked_mul(count, view[1]) > max_weights) return decline("it would need ", count * view[1], " weights");
  std::vector<int8_t> ones(count * view[1]);
  for (Dim i = 0; i < count; ++i) {
    require(places[i] >= 0 && places[i] < view[1], "the index ", places[i], " is out of range");
    ones[i * view[1] + places[i]] = 1;
  }
  Tensor* matrix =
      b.constant({{DType::INT8, {count, view[1]}, Quantization::per_tensor(1, 0)}, Bytes::of(std::move(ones))});
  const auto turned = [&](Tensor* y) { return view[2] == 1 ? y : b.transpose(y, {0, 2, 1}); };
  Tensor* rows = b.reshape(turned(b.reshape(x, view)), {view[0] * view[2], view[1]});
  Tensor* picked = b.make(Op::FULLY_CONNECTED, {rows, matrix, nullptr});
  return b.replace(stored_as(b, turned(b.reshape(picked, {view[0], view[2], count})), node.output()));
}

// RESIZE_BILINEAR(x)  ->  QUANTIZE to int16; for each axis, lower + (upper - lower) * fraction; QUANTIZE to int8
DEFINE_PATTERN(resize_in_int16, "Replaces an int8 RESIZE_BILINEAR with GATHER and int16 arithmetic",
               .exactness = Exactness::within_rounding, .ops = {Op::RESIZE_BILINEAR}) {
  Tensor* x = node.input();
  if (x->dtype() != DType::INT8 || !is_quantized_byte(x) || x->quant() != node.output()->quant()) return no_match();
  if (!node.input(1)->is_plain_constant()) return decline("the size is computed");
  require_static_operands(node);
  // 255 steps times 64 leave room for a difference.
  x = b.make(Op::QUANTIZE, {x}, {}, {DType::INT16, Quantization::per_tensor(x->quant().scale() / 64, 0)});
  for (const int axis : {2, 1}) {
    const BilinearTaps taps = int8_bilinear_taps(x->shape()[axis], node.output()->shape()[axis], node.options);
    const Type type{DType::INT16, Shape(4, 1).with(axis, std::ssize(taps.fractions)),
                    Quantization::per_tensor(1.0F / BilinearTaps::one, 0)};
    Tensor* from = b.gather(x, b.int32s(taps.lower), axis);
    Tensor* rise = b.make(Op::SUB, {b.gather(x, b.int32s(taps.upper), axis), from}, {{opt::pot_scale_int16, false}});
    x = b.make(Op::ADD, {from, b.mul(rise, b.constant(Array::of_integers(type, taps.fractions)))},
               {{opt::pot_scale_int16, false}});
  }
  return b.replace(b.make(Op::QUANTIZE, {x}, {}, Result::like(node.output())));
}

}  // namespace opfit::transforms

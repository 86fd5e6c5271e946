// Convolution2DTransposeBias(x, filter, bias)  ->  TRANSPOSE_CONV(size, filter, x, bias)
//
// Along an axis, MediaPipe's SAME output size is stride * (n - 1) + min(k, (n - 1) % stride + 1). A SAME convolution
// always maps that size back to n, so TRANSPOSE_CONV crops the same cells.
#include "ops/custom/transpose_conv_bias.hpp"

#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_cropped(const kernels::TransposedAxis& axis) {
  return axis.output < (axis.input - 1) * axis.stride + axis.size;
}

// The formula above, on all four dimensions at once.
Tensor* computed_size(Builder& b, Tensor* x, const kernels::TransposedWindow& window, Dim channels, bool crops) {
  const auto& [batch, rows, columns] = window;
  Tensor* last = b.add(b.make(Op::SHAPE, {x}, {{opt::out_type, DType::INT32}}, DType::INT32), b.int32(-1));
  Tensor* tail = b.int32s({1, rows.size, columns.size, channels});
  if (crops) {
    Tensor* phase = b.make(Op::FLOOR_MOD, {last, b.int32s({1, rows.stride, columns.stride, 1})});
    tail = b.make(Op::MINIMUM, {b.add(phase, b.int32s({1, 1, 1, channels})), tail});
  }
  return b.add(b.mul(last, b.int32s({1, rows.stride, columns.stride, 0})), tail);
}

}  // namespace

DEFINE_PATTERN(transpose_conv_bias, "Replaces Convolution2DTransposeBias with TRANSPOSE_CONV",
               .exactness = Exactness::finite_inputs, .custom_kind = "Convolution2DTransposeBias") {
  Tensor *x = node.input(), *filter = node.input(In::weights), *bias = node.input(In::bias);
  for (const Tensor* tensor : {x, filter, bias, node.output()})
    if (tensor->dtype() != DType::FLOAT32)
      return decline("tensor ", in_quotes(tensor->name), " is ", tensor->dtype(), ", expected float32");
  if (x->rank() != 4) return decline("the input's shape is not known");
  if (filter->rank() != 4 || !filter->is_static()) return decline("the filter's shape is not known");
  if (x->shape().elements() == 0 || filter->shape().elements() == 0) return decline("an input is empty");

  const kernels::TransposedWindow window = ops::transpose_conv_bias_window(x->shape(), filter->shape(), node.options);
  const Dim channels = filter->shape()[0];
  const Shape shape{open_shape(x)[0], x->is_dynamic(1) ? dynamic_dim : window.y.output,
                    x->is_dynamic(2) ? dynamic_dim : window.x.output, channels};
  // Prefer VALID where it is equivalent, since XNNPACK refuses SAME with a filter smaller than the stride.
  const bool crops = node.options[opt::padding] == Padding::SAME &&
                     (x->is_dynamic(1) || x->is_dynamic(2) || is_cropped(window.y) || is_cropped(window.x));
  Tensor* size = x->is_static() ? b.int32s(shape) : computed_size(b, x, window, channels, crops);
  const Settings settings{{opt::padding, crops ? Padding::SAME : Padding::VALID},
                          {opt::stride_h, window.y.stride},
                          {opt::stride_w, window.x.stride}};
  return b.replace(b.make(Op::TRANSPOSE_CONV, {size, filter, x, bias}, settings, Result().shaped(shape)));
}

}  // namespace opfit::transforms

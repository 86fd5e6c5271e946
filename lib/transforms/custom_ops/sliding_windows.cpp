// TensorFlow's poolings, convolutions, Dilation2D and ExtractImagePatches. Only the batch may be dynamic.
#include "ops/custom/sliding_windows.hpp"

#include <cfloat>

#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// The operator's input with its channels last, and the way back for its result.
class SlidingImage {
 public:
  SlidingImage(const Node& node, Builder& b) : x(node.input()), node_(node), b_(b) {
    require(x->dtype() == DType::FLOAT32, "it works on float32, not ", x->dtype());
    const Tensor* filter = node.find_position(In::weights) ? node.optional_input(In::weights) : nullptr;
    require(filter == nullptr || has_known_shape(*filter), "the filter's shape is dynamic");
    for (int axis = 1; axis < x->rank(); ++axis)
      if (x->is_dynamic(axis)) throw DynamicShapeError(cat("the shape ", open_shape(x), " is dynamic"));
    axes = ops::tensorflow_window(node.options, x->shape(), filter != nullptr ? &filter->shape() : nullptr);
    require(x->shape().elements() > 0 && node.output()->shape().elements() > 0, "a tensor is empty");
    if (is_planar()) x = b.transpose(x, x->rank() == 4 ? Integers{0, 2, 3, 1} : Integers{0, 2, 3, 4, 1});
  }

  // Makes the padding part of the image.
  void pad(float value) {
    Integers amounts{0, 0};
    for (const ops::WindowAxis& axis : axes) amounts.insert(amounts.end(), {axis.pad_before, axis.pad_after});
    if (std::ranges::max(amounts) == 0) return;
    amounts.resize(amounts.size() + 2);
    Tensor* paddings = b_.int32s(amounts, {x->rank(), 2});
    x = value == 0 ? b_.make(Op::PAD, {x, paddings}) : b_.make(Op::PADV2, {x, paddings, b_.scalar(value)});
  }

  void pad_if_explicit(float value) {
    if (!node_.options[opt::paddings].empty()) pad(value);
  }

  Settings strides(const ops::WindowAxis& rows, const ops::WindowAxis& columns) const {
    return {{opt::padding, node_.options[opt::padding]}, {opt::stride_h, rows.stride}, {opt::stride_w, columns.stride}};
  }

  Outcome finish(Tensor* y) const {
    if (is_planar()) y = b_.transpose(y, y->rank() == 4 ? Integers{0, 3, 1, 2} : Integers{0, 4, 1, 2, 3});
    return b_.replace(y);
  }

  // `count` for each image of the batch.
  Dim per_batch(Dim count) const { return x->is_dynamic(0) ? dynamic_dim : x->shape()[0] * count; }

  Tensor* x;
  std::vector<ops::WindowAxis> axes;

 private:
  bool is_planar() const { return node_.options[opt::channels_first]; }

  const Node& node_;
  Builder& b_;
};

// In three dimensions, each slice is pooled, and then the slices are.
Outcome replace_pooling(const Node& node, Builder& b, Op pool) {
  SlidingImage image(node, b);
  if (pool != Op::MAX_POOL_2D && !node.options[opt::paddings].empty()) return decline("its padding is explicit");
  if (std::ranges::max(node.options[opt::dilations]) > 1) return decline("its window is dilated");
  image.pad_if_explicit(b.float_format().lowest());
  const auto pooled = [&](Tensor* x, const ops::WindowAxis& rows, const ops::WindowAxis& columns) {
    Settings settings = image.strides(rows, columns);
    settings.insert(settings.end(), {{opt::filter_height, rows.size}, {opt::filter_width, columns.size}});
    return rows.size * rows.stride * columns.size * columns.stride == 1 ? x : b.make(pool, {x}, settings);
  };
  const std::vector<ops::WindowAxis>& axes = image.axes;
  if (axes.size() == 2) return image.finish(pooled(image.x, axes[0], axes[1]));
  const Shape shape = image.x->shape();
  const Dim batch = image.per_batch(1);
  Tensor* y = pooled(b.reshape(image.x, {image.per_batch(shape[1]), shape[2], shape[3], shape[4]}), axes[1], axes[2]);
  y = pooled(b.reshape(y, {batch, shape[1], axes[1].output * axes[2].output, shape[4]}), axes[0], {});
  return image.finish(b.reshape(y, {batch, axes[0].output, axes[1].output, axes[2].output, shape[4]}));
}

Outcome replace_convolution(const Node& node, Builder& b, Op convolution) {
  SlidingImage image(node, b);
  image.pad_if_explicit(0);
  Tensor* filter = node.input(In::weights);
  const Shape shape = filter->shape();
  const ops::WindowAxis &rows = image.axes.end()[-2], &columns = image.axes.back();
  Settings settings = image.strides(rows, columns);
  settings.insert(settings.end(),
                  {{opt::dilation_h_factor, rows.dilation}, {opt::dilation_w_factor, columns.dilation}});
  Dim channels = shape.back();
  if (convolution == Op::CONV_2D) {
    filter = b.transpose(filter, {3, 0, 1, 2});
  } else if (convolution == Op::CONV_3D) {
    settings.insert(settings.end(),
                    {{opt::stride_d, image.axes[0].stride}, {opt::dilation_d_factor, image.axes[0].dilation}});
  } else {
    channels *= shape[2];
    filter = b.reshape(filter, {1, shape[0], shape[1], channels});
    settings.emplace_back(opt::depth_multiplier, shape[3]);
  }
  return image.finish(b.make(convolution, {image.x, filter, zero_bias(b, image.x, filter, channels)}, settings));
}

// Each window's cells, as [batch * rows, columns, height, width * channels].
Tensor* gathered_patches(Builder& b, SlidingImage& image, float padding) {
  image.pad(padding);
  Tensor* x = image.x;
  for (const int axis : {1, 2}) {
    const ops::WindowAxis& along = image.axes[axis - 1];
    if (along.tiles_input() && along.dilation == 1 && !along.is_padded()) continue;
    const auto place = [&](Dim window, Dim cell) { return window * along.stride + cell * along.dilation; };
    x = b.gather(x, index_table(b, {checked_mul(along.output, along.size)}, along.output, along.size, place), axis);
  }
  const ops::WindowAxis &rows = image.axes[0], &columns = image.axes[1];
  const Shape strips{image.per_batch(rows.output), rows.size, columns.output, columns.size * x->shape()[3]};
  return b.transpose(b.reshape(x, strips), {0, 2, 1, 3});
}

}  // namespace

DEFINE_PATTERN(max_pool, "Replaces MaxPool with MAX_POOL_2D, after PADV2 for explicit padding",
               .exactness = Exactness::finite_inputs, .custom_kind = "MaxPool") {
  return replace_pooling(node, b, Op::MAX_POOL_2D);
}

DEFINE_PATTERN(max_pool_3d, "Replaces MaxPool3D with two MAX_POOL_2Ds", .exactness = Exactness::finite_inputs,
               .custom_kind = "MaxPool3D") {
  return replace_pooling(node, b, Op::MAX_POOL_2D);
}

DEFINE_PATTERN(avg_pool, "Replaces AvgPool with AVERAGE_POOL_2D", .exactness = Exactness::finite_inputs,
               .custom_kind = "AvgPool") {
  return replace_pooling(node, b, Op::AVERAGE_POOL_2D);
}

DEFINE_PATTERN(avg_pool_3d, "Replaces AvgPool3D with two AVERAGE_POOL_2Ds", .exactness = Exactness::within_rounding,
               .custom_kind = "AvgPool3D") {
  return replace_pooling(node, b, Op::AVERAGE_POOL_2D);
}

DEFINE_PATTERN(conv_2d, "Replaces Conv2D, which may be grouped, explicitly padded or channels first, with CONV_2D",
               .exactness = Exactness::finite_inputs, .custom_kind = "Conv2D") {
  return replace_convolution(node, b, Op::CONV_2D);
}

DEFINE_PATTERN(conv_3d, "Replaces Conv3D with CONV_3D", .exactness = Exactness::finite_inputs,
               .custom_kind = "Conv3D") {
  return replace_convolution(node, b, Op::CONV_3D);
}

DEFINE_PATTERN(depthwise_conv_2d, "Replaces DepthwiseConv2dNative with DEPTHWISE_CONV_2D",
               .exactness = Exactness::finite_inputs, .custom_kind = "DepthwiseConv2dNative") {
  return replace_convolution(node, b, Op::DEPTHWISE_CONV_2D);
}

DEFINE_PATTERN(image_patches, "Replaces ExtractImagePatches with GATHER and TRANSPOSE",
               .custom_kind = "ExtractImagePatches") {
  SlidingImage image(node, b);
  const Dim depth = image.axes[0].size * image.axes[1].size * image.x->shape()[3];
  Tensor* patches = gathered_patches(b, image, 0);
  return image.finish(b.reshape(patches, {image.per_batch(1), image.axes[0].output, image.axes[1].output, depth}));
}

// Dilation2D(x, filter)  ->  REDUCE_MAX(patches + filter)
DEFINE_PATTERN(dilation_2d, "Replaces Dilation2D with gathered patches, ADD and REDUCE_MAX",
               .exactness = Exactness::finite_inputs, .custom_kind = "Dilation2D") {
  SlidingImage image(node, b);
  const Dim rows = image.axes[0].output, columns = image.axes[1].output;
  const Dim cells = image.axes[0].size * image.axes[1].size, channels = image.x->shape()[3];
  Tensor* patches = b.reshape(gathered_patches(b, image, b.float_format().lowest()),
                              {image.per_batch(rows * columns), cells, channels});
  Tensor* sums = b.add(patches, b.reshape(node.input(In::weights), {cells, channels}));
  Tensor* maxima = b.make(Op::REDUCE_MAX, {sums, b.int32s({1})});
  return image.finish(b.reshape(maxima, {image.per_batch(1), rows, columns, channels}));
}

}  // namespace opfit::transforms

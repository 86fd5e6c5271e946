// TensorFlow's operators on images.

#include <algorithm>

#include "import/expansions/custom_node.hpp"

namespace opfit::importer {

using enum fb::TensorType;

namespace {

void require_channels_last(const CustomNode& node) {
  const std::string layout = node.attributes().has("data_format") ? node.attributes().text("data_format") : "NHWC";
  require(layout.ends_with("WC"), "its data_format is ", in_quotes(layout));
}

Value resized(const CustomNode& node, Op op, const Value& x) {
  const Sizes size = node.input(1).as_sizes();
  require(size.size() == 2 && x.rank() == 4, "it does not resize a batch of images");
  return make_sized(
      op, {x, node.input(1)},
      {{opt::align_corners, node.flag("align_corners")}, {opt::half_pixel_centers, node.flag("half_pixel_centers")}},
      {x.size(0), size[0], size[1], x.size(3)});
}

Value in_blocks(const CustomNode& node, Op op) {
  require_channels_last(node);
  return make(op, {node.input()}, {{opt::block_size, node.integer("block_size")}});
}

// The strides of a transposed convolution, whose filter is input 1.
Integers spatial_strides(const CustomNode& node, int rank) {
  require_channels_last(node);
  const auto is_one = [](int64_t value) { return value == 1; };
  require(!node.attributes().has("dilations") || std::ranges::all_of(node.attributes().integers("dilations"), is_one),
          "it is dilated");
  require(node.attributes().text("padding") != "EXPLICIT", "its padding is explicit");
  const Integers strides = node.attributes().integers("strides");
  require(std::ssize(strides) == rank && node.input(1).rank() == rank && node.input(2).rank() == rank &&
              std::ranges::min(strides) > 0 && std::ranges::max(strides) <= INT16_MAX,
          "its strides are ", join(strides));
  return {strides.begin() + 1, strides.end() - 1};
}

// With `stride` - 1 zeros after each element of the axis.
Value spread(const Value& x, int axis, Dim stride) {
  const Dim length = x.dim(axis);
  const Sizes sizes = x.sizes();
  const Size inner = product({sizes.begin() + axis + 1, sizes.end()});
  Sizes result = sizes;
  result[axis] = length * stride;
  return reshape(pad(reshape(x, {-1, 1, inner}), {0, 0, 0}, {0, stride - 1, 0}), result);
}

}  // namespace

DEFINE_EXPANSION(ResizeBilinear) { return resized(node, Op::RESIZE_BILINEAR, cast(node.input(), FLOAT32)); }
DEFINE_EXPANSION(ResizeNearestNeighbor) { return resized(node, Op::RESIZE_NEAREST_NEIGHBOR, node.input()); }
DEFINE_EXPANSION(SpaceToDepth) { return in_blocks(node, Op::SPACE_TO_DEPTH); }
DEFINE_EXPANSION(DepthToSpace) { return in_blocks(node, Op::DEPTH_TO_SPACE); }

DEFINE_EXPANSION(SpaceToBatchND) {
  return make(Op::SPACE_TO_BATCH_ND, {node.input(), cast(node.input(1), INT32), cast(node.input(2), INT32)});
}

DEFINE_EXPANSION(BatchToSpaceND) {
  return make(Op::BATCH_TO_SPACE_ND, {node.input(), cast(node.input(1), INT32), cast(node.input(2), INT32)});
}

DEFINE_EXPANSION(LRN) {
  return make(Op::LOCAL_RESPONSE_NORMALIZATION, {node.input()},
              {{opt::radius, node.integer("depth_radius", 5)},
               {opt::bias, node.real("bias", 1)},
               {opt::alpha, node.real("alpha", 1)},
               {opt::beta, node.real("beta", 0.5)}});
}

// The other outputs are for training.
DEFINE_EXPANSION(FusedBatchNorm) {
  require_channels_last(node);
  require(!node.flag("is_training", true), "it is in training mode");
  const Value scale = node.input(1) * rsqrt(node.input(4) + node.real("epsilon", 1e-4));
  Values results{node.input() * scale + (node.input(2) - node.input(3) * scale), node.input(3), node.input(4)};
  for (size_t i = results.size(); i < node.output_count(); ++i) {
    require(!node.output(i)->is_used(), "its output ", i, " is used");
    results.push_back(scalar(0));
  }
  return results;
}

DEFINE_EXPANSION(FusedBatchNormV2) { return expand_FusedBatchNorm(node); }
DEFINE_EXPANSION(FusedBatchNormV3) { return expand_FusedBatchNorm(node); }

DEFINE_EXPANSION(Conv2DBackpropInput) {
  const Integers strides = spatial_strides(node, 4);
  return make_sized(Op::TRANSPOSE_CONV, {node.input(), transpose(node.input(1), {2, 0, 1, 3}), node.input(2)},
                    {{opt::padding, node.attributes().text("padding") == "SAME" ? Padding::SAME : Padding::VALID},
                     {opt::stride_h, strides[0]},
                     {opt::stride_w, strides[1]}},
                    node.input().as_sizes());
}

// A convolution of the spread input with the mirrored filter.
DEFINE_EXPANSION(Conv3DBackpropInputV2) {
  const Integers strides = spatial_strides(node, 5);
  const Sizes sizes = node.input().as_sizes();
  require(sizes.size() == 5, "its output does not have rank 5");
  Value x = node.input(2), filter = move_axis(node.input(1), 3, 4);
  Integers before(5), after(5);
  for (int axis = 1; axis < 4; ++axis) {
    const Dim window = filter.dim(axis - 1), stride = strides[axis - 1], length = sizes[axis].fixed();
    const Dim excess = (x.dim(axis) - 1) * stride + window - length;
    before[axis] = window - 1 - std::max<Dim>(excess, 0) / 2;
    after[axis] = length + window - 1 - before[axis] - x.dim(axis) * stride;
    x = spread(x, axis, stride);
    filter = reverse(filter, axis - 1);
  }
  return make(Op::CONV_3D, {pad(x, before, after), filter},
              {{opt::padding, Padding::VALID}, {opt::stride_d, 1}, {opt::stride_h, 1}, {opt::stride_w, 1}});
}

}  // namespace opfit::importer

#include <cfloat>

#include "import/operators/layers.hpp"

namespace opfit::importer {
namespace {

Value affine(const Value& x, const Value& scale, const Value& bias) {
  const Value scaled = scale ? x * scale : x;
  return bias ? scaled + bias : scaled;
}

Integers normalized_axes(const OnnxNode& node) {
  node.ignore({"stash_type"});  // the statistics are always float32
  return axes_between(node.input().axis(node.integer("axis", -1)), node.input().rank());
}

Value inverse_deviation(const Value& centred, const Integers& axes, double epsilon) {
  return rsqrt(mean(centred * centred, axes) + epsilon);
}

// The input, the residual and their bias, as the fused normalisations of ONNX Runtime add them.
Value with_skip(const OnnxNode& node, size_t bias) {
  return affine(node.input(0) + node.input(1), {}, node.optional_input(bias));
}

}  // namespace

DEFINE_IMPORT(BatchNormalization) {
  const Value x = node.input();
  const double epsilon = node.real("epsilon", 1e-5), momentum = node.real("momentum", 0.9);
  const bool is_training = node.flag("training_mode");
  node.ignore({"spatial"});  // without it the parameters have the shape of a sample, which broadcasts as it is
  const Integers others = Shape(axes_between(0, x.rank())).without(x.rank() > 1 ? 1 : 0);
  const auto spread = [&](const Value& values) { return values.rank() == 1 ? per_channel(values, x.rank()) : values; };
  const Value centre = is_training ? mean(x, others, false) : node.input(3);
  const Value variance = is_training ? mean((x - spread(centre)) * (x - spread(centre)), others, false) : node.input(4);
  const Value scale = node.input(1) / sqrt(variance + epsilon);
  const Value y = x * spread(scale) + spread(node.input(2) - centre * scale);
  if (!is_training) return y;
  return {y, node.input(3) * momentum + centre * (1 - momentum), node.input(4) * momentum + variance * (1 - momentum)};
}

DEFINE_IMPORT(InstanceNormalization) {
  const Value x = node.input(), y = standardize(x, axes_between(2, x.rank()), node.real("epsilon", 1e-5));
  return affine(y, per_channel(node.input(1), x.rank()), per_channel(node.input(2), x.rank()));
}

// Channels last, where the convolutions around it are.
DEFINE_IMPORT(GroupNormalization) {
  node.ignore({"stash_type"});
  const Value x = channels_last(node.input());
  const Sizes sizes = x.sizes();
  const Dim groups = node.integer("num_groups");
  const Value grouped =
      reshape(x, {sizes[0], product({sizes.begin() + 1, sizes.end() - 1}), groups, sizes.back() / groups});
  // Before opset 21 there is a scale for each group, and not for each channel.
  const auto parameter = [&](size_t index) { return reshape(node.input(index), {groups, -1}); };
  return channels_first(
      reshape(affine(standardize(grouped, {1, 3}, node.real("epsilon", 1e-5)), parameter(1), parameter(2)), sizes));
}

DEFINE_IMPORT(LayerNormalization) {
  const Integers axes = normalized_axes(node);
  const Value centre = mean(node.input(), axes), centred = node.input() - centre;
  const Value factor = inverse_deviation(centred, axes, node.real("epsilon", 1e-5));
  return {affine(centred * factor, node.input(1), node.optional_input(2)), centre, factor};
}

DEFINE_IMPORT(RMSNormalization) {
  return rms_normalize(node.input(), normalized_axes(node), node.real("epsilon", 1e-5)) * node.input(1);
}

// ONNX Runtime writes it in ONNX's own domain.
DEFINE_IMPORT(SimplifiedLayerNormalization) {
  const Value factor = inverse_deviation(node.input(), normalized_axes(node), node.real("epsilon", 1e-5));
  return {node.input() * factor * node.input(1), factor};
}

DEFINE_IMPORT(microsoft_SkipLayerNormalization) {
  const Value x = with_skip(node, 4), centre = mean(x, {-1}), centred = x - centre;
  const Value factor = inverse_deviation(centred, {-1}, node.real("epsilon", 1e-12));
  return {affine(centred * factor, node.input(2), node.optional_input(3)), centre, factor, x};
}

DEFINE_IMPORT(microsoft_SkipSimplifiedLayerNormalization) {
  const Value x = with_skip(node, 3), factor = inverse_deviation(x, {-1}, node.real("epsilon", 1e-12));
  return {x * factor * node.input(2), Value(), factor, x};
}

DEFINE_IMPORT(MeanVarianceNormalization) {
  const Integers axes = node.integers("axes", {0, 2, 3});
  const Value centred = node.input() - mean(node.input(), axes);
  return centred / (sqrt(mean(centred * centred, axes)) + node.real("epsilon", 1e-9));
}

// A row of zeros stays one.
DEFINE_IMPORT(LpNormalization) {
  const Value x = node.input();
  const int64_t order = node.integer("p", 2), axis = node.integer("axis", -1);
  require(order == 1 || order == 2, "its p is ", order);
  return x / maximum(order == 1 ? sum(abs(x), {axis}) : sqrt(sum(x * x, {axis})), FLT_MIN);
}

DEFINE_IMPORT(LRN) {
  const Value x = channels_last(node.input());
  const Dim size = node.integer("size");
  require(size >= 1 && size <= UINT16_MAX, "its size is ", size);
  const double alpha = node.real("alpha", 1e-4) / static_cast<double>(size), beta = node.real("beta", 0.75),
               bias = node.real("bias", 1);
  if (size % 2 == 1 && x.rank() == 4)
    return channels_first(make(Op::LOCAL_RESPONSE_NORMALIZATION, {x},
                               {{opt::radius, size / 2}, {opt::bias, bias}, {opt::alpha, alpha}, {opt::beta, beta}}));
  const Value channels = iota(x.dim(-1)), distance = unsqueeze(channels, {1}) - channels;
  const Value band = cast(both(greater_equal(distance * 2, static_cast<double>(1 - size)),
                               less_equal(distance * 2, static_cast<double>(size))),
                          DType::FLOAT32);
  return channels_first(x * make(Op::POW, {matmul(x * x, band) * alpha + bias, scalar(-beta)}));
}

}  // namespace opfit::importer

#include "import/operators/layers.hpp"
#include "import/operators/windows.hpp"

namespace opfit::importer {
namespace {

constexpr Dim max_separate_groups = 1024;

Integers kernel_of(const OnnxNode& node, const Value& weights) {
  node.ignore({"kernel_shape"});
  const Shape shape = weights.shape();
  require(shape.rank() >= 3 && shape.rank() <= 5, "its weights have shape ", shape, ", expected 1 to 3 spatial axes");
  return {shape.begin() + 2, shape.end()};
}

// LiteRT's convolutions need one.
Value bias_or_zeros(const Value& bias, Dim channels) {
  return bias ? bias : constant(full({channels}, scalar(0)).array());
}

// `x` is channels last, and the weights are in ONNX's order: [outputs, inputs of a group, kernel...].
Value convolve(const Value& x, const Value& weights, const Value& bias, Windows windows, Dim groups) {
  const Dim outputs = weights.dim(0);
  require(
      groups >= 1 && outputs % groups == 0 && (x.is_dynamic(-1) || x.dim(-1) == checked_mul(groups, weights.dim(1))),
      "weights of ", weights.shape(), " in ", count_of(groups, "group"), " do not suit ", x.size(-1).stand_in,
      " channels");
  if (windows.size() == 1) {
    windows.insert(windows.begin(), Window());
    return squeeze(convolve(unsqueeze(x, {1}), unsqueeze(weights, {2}), bias, windows, groups), {1});
  }
  const Value offsets = bias_or_zeros(bias, outputs);
  if (windows.size() == 3 && groups > 1) {
    require(groups <= max_separate_groups, "it has ", groups, " groups, and the limit in 3-D is ", max_separate_groups);
    Values parts = split_evenly(x, -1, groups);
    for (Dim i = 0, each = outputs / groups; i < groups; ++i)
      parts[i] = convolve(parts[i], slice(weights, 0, i * each, (i + 1) * each),
                          slice(offsets, 0, i * each, (i + 1) * each), windows, 1);
    return concat(parts, -1);
  }

  const std::optional<Padding> padding = builtin_padding(x, windows);
  const Value image = padding ? x : with_padding(x, windows);
  Settings settings = window_settings(windows, padding.value_or(Padding::VALID));
  const auto dilation = [](const Window& window) { return window.size > 1 ? window.dilation : 1; };
  settings.insert(settings.end(), {{opt::dilation_h_factor, dilation(windows.end()[-2])},
                                   {opt::dilation_w_factor, dilation(windows.back())}});
  if (windows.size() == 3) {
    settings.insert(settings.end(),
                    {{opt::stride_d, windows[0].stride}, {opt::dilation_d_factor, dilation(windows[0])}});
    return make(Op::CONV_3D, {image, transpose(weights, {2, 3, 4, 1, 0}), offsets}, settings);
  }
  if (groups == 1 || weights.dim(1) > 1) return make(Op::CONV_2D, {image, channels_last(weights), offsets}, settings);
  settings.emplace_back(opt::depth_multiplier, outputs / groups);
  return make(Op::DEPTHWISE_CONV_2D, {image, transpose(weights, {1, 2, 3, 0}), offsets}, settings);
}

// stride - 1 zeros after each element of an axis
Value spread(const Value& x, int axis, Dim stride) {
  if (stride == 1) return x;
  Sizes sizes = x.sizes();
  const Value rows = reshape(x, {-1, 1, product({sizes.begin() + axis + 1, sizes.end()})});
  sizes[axis] = sizes[axis] * stride;
  return reshape(pad(rows, {0, 0, 0}, {0, stride - 1, 0}), sizes);
}

// A convolution of the spread input with the mirrored weights. The windows' padding is what the result loses.
Value transposed_by_convolution(Value x, const Value& weights, const Value& bias, Windows windows, Dim groups) {
  require(groups >= 1 && weights.dim(0) % groups == 0, "its weights do not divide into ", groups, " groups");
  Shape shape = weights.shape();
  const Value grouped = reshape(weights, sizes_of(shape.with(0, shape[0] / groups).with_inserted(0, groups)));
  Value mirrored =
      reshape(move_axis(grouped, 1, 2), sizes_of(shape.with(0, shape[1] * groups).with(1, shape[0] / groups)));
  for (int axis = 1; axis <= std::ssize(windows); ++axis) {
    Window& window = windows[axis - 1];
    x = spread(x, axis, window.stride);
    mirrored = reverse(mirrored, axis + 1);
    window = {window.size, 1, window.dilation, window.extent() - 1 - window.before,
              window.extent() - window.stride - window.after};
  }
  return convolve(x, mirrored, bias, windows, groups);
}

Value transposed_image_convolution(const Value& x, const Value& weights, const Value& bias, Windows windows) {
  if (windows.size() == 1) {
    windows.insert(windows.begin(), Window());
    return squeeze(transposed_image_convolution(unsqueeze(x, {1}), unsqueeze(weights, {2}), bias, windows), {1});
  }
  const bool is_same = std::ranges::all_of(windows, [](const Window& window) {
    const Dim total = window.size - window.stride;
    return total > 0 && window.before == total / 2 && window.after == total - total / 2;
  });
  Sizes sizes{x.size(0)};
  std::vector<Range> kept;
  for (int axis = 1; axis <= 2; ++axis) {
    const auto [size, stride, dilation, before, after, unused] = windows[axis - 1];
    sizes.push_back(x.size(axis) * stride + (is_same ? 0 : size - stride - std::min<Dim>(after, 0)));
    if (!is_same) kept.push_back({axis, before, after > 0 ? -after : to_end});
  }
  sizes.emplace_back(weights.dim(1));
  const Values inputs{to_value(sizes), transpose(weights, {1, 2, 3, 0}), x, bias_or_zeros(bias, weights.dim(1))};
  return slice(
      make_sized(Op::TRANSPOSE_CONV, inputs, window_settings(windows, is_same ? Padding::SAME : Padding::VALID), sizes),
      kept);
}

// Their padding is what is cropped from the whole result, so it is negative where the result is made longer.
Windows transposed_windows(const OnnxNode& node, const Value& x, const Integers& kernel) {
  require(std::ssize(kernel) == x.rank() - 2, "its weights and its input differ in rank");
  Windows windows = stated_windows(node, kernel);
  const std::string_view rule = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Shape extra(node.integers("output_padding", Integers(kernel.size()))), wanted(node.integers("output_shape"));
  require(wanted.empty() || wanted.size() >= kernel.size(), "its output_shape is ", wanted);
  for (int i = 0; i < std::ssize(windows); ++i) {
    Window& window = windows[i];
    require(extra[i] >= 0 && extra[i] <= INT32_MAX, "its output_padding is ", extra);
    if (rule == "VALID") window.before = window.after = 0;
    if (!wanted.empty() || rule.starts_with("SAME")) {
      const Dim beyond = window.extent() - window.stride + extra[i];
      require(beyond >= 0 || !wanted.empty(),
              "ONNX and ONNX Runtime disagree on SAME padding where the stride is longer than the kernel");
      const Dim total = wanted.empty() ? beyond
                                       : x.dim(i + 1) * window.stride + beyond -
                                             std::clamp<Dim>(wanted[wanted.size() - kernel.size() + i], 0, INT32_MAX);
      window.before = std::max<Dim>(rule == "SAME_UPPER" ? total / 2 : total - total / 2, 0);
      window.after = total - window.before;
    }
    window.after -= extra[i];
  }
  return windows;
}

}  // namespace

Value conv(const OnnxNode& node, const Value& x, const Value& weights, const Value& bias) {
  const Value image = channels_last(x);
  return channels_first(
      convolve(image, weights, bias, windows_over(image, node, kernel_of(node, weights)), node.integer("group", 1)));
}

DEFINE_IMPORT(Conv) { return conv(node, node.input(), node.input(1), node.optional_input(2)); }

DEFINE_IMPORT(microsoft_FusedConv) {
  const Value y = conv(node, node.input(), node.input(1), node.optional_input(2)), addend = node.optional_input(3);
  const std::vector<std::string_view> activation = node.texts("activation");
  const std::vector<double> parameters = node.reals("activation_params");
  return activation.empty() ? (addend ? y + addend : y)
                            : fused_activation(addend ? y + addend : y, activation.front(), parameters);
}

DEFINE_IMPORT(ConvTranspose) {
  const Value x = channels_last(node.input()), weights = node.input(1), bias = node.optional_input(2);
  const Windows windows = transposed_windows(node, x, kernel_of(node, weights));
  const Dim groups = node.integer("group", 1);
  const auto suits_builtin = [](const Window& window) {
    return window.extent() == window.size && window.before >= 0 && -window.after < window.stride;
  };
  const bool has_stride = std::ranges::max(windows, {}, &Window::stride).stride > 1;
  if (groups == 1 && has_stride && windows.size() < 3 && std::ranges::all_of(windows, suits_builtin))
    return channels_first(transposed_image_convolution(x, weights, bias, windows));
  return channels_first(transposed_by_convolution(x, weights, bias, windows, groups));
}

}  // namespace opfit::importer

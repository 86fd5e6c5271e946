// Resize is separable. Each axis maps its output positions to input coordinates, and weighs the taps around those.

#include <bit>
#include <cmath>

#include "import/onnx_node.hpp"
#include "import/operators/interpolation.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

struct ResizeMethod {
  std::string_view mode;
  std::string_view mapping = "asymmetric";
  std::string_view rounding;  // before opset 11 it follows from the scale
  double cubic_a = 0;
  double extrapolation = 0;
  bool antialias = false;
  bool excludes_outside = false;

  bool crops() const { return mapping == "tf_crop_and_resize"; }
};

struct ResizedAxis {
  int axis = 0;
  Size from = 1;
  Size to = 1;
  Value scale = scalar(1);
  bool is_ratio = true;  // the scale is to / from at every size
  Value roi_start = scalar(0);
  Value roi_end = scalar(1);
};

ResizeMethod resize_method(const OnnxNode& node) {
  ResizeMethod method{.mode = node.choice("mode", {"nearest", "linear", "cubic", "bilinear"})};
  if (method.mode == "bilinear") method.mode = "linear";
  if (node.type() == "Upsample" || node.opset() < 11) return method;
  method.mapping = node.choice("coordinate_transformation_mode",
                               {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  method.rounding = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.cubic_a = node.real("cubic_coeff_a", -0.75);
  method.extrapolation = node.real("extrapolation_value", 0);
  method.antialias = node.flag("antialias");
  method.excludes_outside = node.flag("exclude_outside");
  return method;
}

// Exporters join constants for the batch and the channels to computed entries, and those axes must stay fixed.
Value list_entry(const Value& list, Dim index) {
  const Node* join = list.tensor()->producer();
  if (join != nullptr && join->op == Op::CONCATENATION && list.rank() == 1)
    for (Tensor* input : join->inputs()) {
      const Value part(input, list.scope());
      if (index < part.dim(0)) return pick(part, 0, index);
      index -= part.dim(0);
    }
  return pick(list, 0, index);
}

Size size_from(const Value& whole) { return cast(whole, INT32).as_sizes().front(); }

// As in ONNX Runtime the product is a float32, so 10 * 0.7f gives 7.
Size scaled_length(const Size& length, const Value& scale) {
  if (scale.is_constant()) {
    const double factor = scale.real();
    require(factor > 0 && factor * static_cast<double>(std::max<Dim>(length.stand_in, 1)) <= 0x1p30,
            "it has a scale of ", factor);
    if (factor == std::floor(factor)) return length * static_cast<Dim>(factor);
  }
  return size_from(as_real(length) * scale);
}

void keep_aspect_ratio(std::vector<ResizedAxis>& axes, bool fits_inside) {
  Value scale = axes.front().scale;
  for (const ResizedAxis& a : axes) scale = fits_inside ? minimum(scale, a.scale) : maximum(scale, a.scale);
  for (ResizedAxis& a : axes)
    std::tie(a.scale, a.to, a.is_ratio) = std::tuple(scale, size_from(floor(scale * as_real(a.from) + 0.5)), false);
}

// Those that change, in rising order. It takes `sizes` if there are any, and otherwise `scales`.
std::vector<ResizedAxis> resized_axes(const OnnxNode& node, const Value& roi, const Value& scales, const Value& sizes) {
  const Value x = node.input();
  const Integers listed = node.integers("axes", axes_between(0, x.rank()));
  const Dim count = std::ssize(listed);
  const bool has_sizes = sizes && !sizes.is_empty();
  require(count > 0 && (has_sizes ? sizes : scales).shape() == Shape{count}, "it needs a scale or a size for each of ",
          count, " axes");
  require(!roi || roi.shape() == Shape{2 * count}, "its roi does not have a start and an end for each axis");
  std::vector<ResizedAxis> axes;
  for (Dim i = 0; i < count; ++i) {
    ResizedAxis a{.axis = x.axis(listed[i]), .from = x.size(listed[i])};
    require(std::ranges::count(axes, a.axis, &ResizedAxis::axis) == 0, "an axis is listed twice");
    if (has_sizes) {
      a.to = list_entry(sizes, i).as_sizes().front();
      if (a.to.is_fixed() || a.to.name != a.from.name) a.scale = as_real(a.to) / as_real(a.from);
    } else {
      a.scale = list_entry(scales, i);
      a.to = scaled_length(a.from, a.scale);
      a.is_ratio = a.scale.is_constant() && a.scale.real() == std::floor(a.scale.real());
    }
    if (roi) std::tie(a.roi_start, a.roi_end) = std::pair(list_entry(roi, i), list_entry(roi, count + i));
    axes.push_back(a);
  }
  const std::string_view policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (has_sizes && policy != "stretch") keep_aspect_ratio(axes, policy == "not_larger");
  const auto is = [](const Value& value, double number) { return value.is_constant() && value.real() == number; };
  std::erase_if(axes, [&](const ResizedAxis& a) { return is(a.scale, 1) && is(a.roi_start, 0) && is(a.roi_end, 1); });
  for (const ResizedAxis& a : axes)
    require(std::min(a.from.stand_in, a.to.stand_in) > 0 && a.to.stand_in <= largest_new_constant, "it resizes axis ",
            a.axis, " from ", a.from.stand_in, " to ", a.to.stand_in);
  std::ranges::sort(axes, {}, &ResizedAxis::axis);
  return axes;
}

// In ONNX Runtime's order of operations, since their rounding can decide which pixel is nearest.
Value source_coordinates(const ResizeMethod& method, const ResizedAxis& a) {
  const Value i = cast(iota(a.to), FLOAT32), from = as_real(a.from), to = as_real(a.to), steps = maximum(to - 1, 1);
  if (method.mapping == "asymmetric") return i / a.scale;
  if (method.mapping == "align_corners") return i * (from - 1) / steps;
  if (method.crops())
    return select(greater(to, 1), a.roi_start * (from - 1) + i * (a.roi_end - a.roi_start) * (from - 1) / steps,
                  (a.roi_start + a.roi_end) * 0.5 * (from - 1));
  Value centers = (i + 0.5) / a.scale;
  if (method.mapping == "tf_half_pixel_for_nn") return centers;
  if (method.mapping == "half_pixel_symmetric") return from / 2 * (1 - to / (a.scale * from)) + centers - 0.5;
  return method.mapping == "half_pixel" ? centers - 0.5 : (centers - 0.5) * minimum(to - 1, 1);
}

// Within the axis. A whole number for the nearest mode.
Value source_positions(const ResizeMethod& method, const ResizedAxis& a) {
  constexpr double tie_width = 1e-6;
  Value at = source_coordinates(method, a);
  if (method.mode == "nearest") {
    const Value below = floor(at), fraction = at - below;
    const Value rounds_up = method.rounding == "round_prefer_floor"  ? greater(fraction, 0.5 + tie_width)
                            : method.rounding == "round_prefer_ceil" ? greater_equal(fraction, 0.5 - tie_width)
                            : method.rounding == "ceil"              ? greater(fraction, 0)
                                                                     : both(greater(fraction, 0), less(a.scale, 1));
    at = method.rounding == "floor" ? below : below + cast(rounds_up, FLOAT32);
  }
  return clamp(at, 0, as_real(a.from) - 1);
}

// The options of TFLite's resizing builtins.
enum class Alignment : uint8_t { origin, centers, corners };

bool has_positions_of_builtin(const ResizeMethod& method, const ResizedAxis& a, Alignment alignment) {
  const Dim from = a.from.fixed(), to = a.to.fixed(), ends = alignment == Alignment::corners && to > 1 ? 1 : 0;
  const float step = static_cast<float>(from - ends) / static_cast<float>(to - ends);
  const float half = alignment == Alignment::centers ? 0.5F : 0.0F;
  const std::vector<double> wanted = source_positions(method, a).reals();
  for (Dim i = 0; i < to; ++i) {
    const float at = (static_cast<float>(i) + half) * step;
    const float own = method.mode == "linear"           ? at - half
                      : alignment == Alignment::corners ? std::round(at)
                                                        : std::floor(at);
    const double rounding = method.mode == "linear" ? 0x1p-22 * at : 0;
    if (std::abs(std::clamp(own, 0.0F, static_cast<float>(from - 1)) - wanted[i]) > rounding) return false;
  }
  return true;
}

bool suits_builtin(const ResizeMethod& method, const ResizedAxis& a, Alignment alignment) {
  const bool is_known = a.scale.is_constant();
  if (method.mode == "cubic" || method.crops() || (method.antialias && (!is_known || a.scale.real() < 1))) return false;
  if (is_known && a.from.is_fixed() && a.to.is_fixed()) return has_positions_of_builtin(method, a, alignment);
  if (method.mapping == "align_corners") return method.mode == "linear" && alignment == Alignment::corners;
  if (!a.is_ratio || alignment == Alignment::corners) return false;
  if (method.mode == "linear")
    return method.mapping != "tf_half_pixel_for_nn" &&
           (method.mapping == "asymmetric") == (alignment == Alignment::origin);
  // With a whole scale the positions repeat for each pixel. Only a power of two keeps a pixel's first one exact.
  if (!is_known || a.scale.real() > 256) return false;
  const auto factor = static_cast<Dim>(a.scale.real());
  return (alignment == Alignment::centers || std::has_single_bit(static_cast<uint64_t>(factor))) &&
         has_positions_of_builtin(method, {.from = 3, .to = 3 * factor, .scale = a.scale}, alignment);
}

// Of the height and the width of a channels-last image. Nothing if no builtin gives the same results.
Value resize_by_builtin(Value x, const ResizeMethod& method, const std::vector<ResizedAxis>& axes) {
  if (x.rank() != 4 || axes.front().axis < 1 || axes.back().axis > 2) return {};
  if (x.dtype() != FLOAT32 && x.tensor()->quant().empty()) return {};
  for (const Alignment alignment : {Alignment::origin, Alignment::centers, Alignment::corners}) {
    if (!std::ranges::all_of(axes, [&](const ResizedAxis& a) { return suits_builtin(method, a, alignment); })) continue;
    Sizes sizes = x.sizes();
    for (const ResizedAxis& a : axes) {
      sizes[a.axis] = a.to;
      // This mapping takes the first pixel for a result of length 1, where the builtin would take the middle.
      if (method.mapping == "pytorch_half_pixel" && !a.scale.is_constant() && (a.to.is(1) || !a.to.is_fixed()))
        x = slice(x, a.axis, 0, size_from(select(greater(to_value({a.to}), 1), to_value({a.from}), 1)));
    }
    return make_sized(method.mode == "linear" ? Op::RESIZE_BILINEAR : Op::RESIZE_NEAREST_NEIGHBOR,
                      {x, to_value({sizes[1], sizes[2]})},
                      {{opt::align_corners, alignment == Alignment::corners},
                       {opt::half_pixel_centers, alignment == Alignment::centers}},
                      sizes);
  }
  return {};
}

Value take_nearest(const Value& x, const ResizeMethod& method, const ResizedAxis& a) {
  const Value taps = cast(source_positions(method, a), INT32);
  if (taps.is_constant()) {
    const Integers at = taps.integers();
    const Dim step = at.size() > 1 ? at[1] - at[0] : 1;
    if (step > 0 && std::ranges::adjacent_find(at, [&](Dim i, Dim next) { return next - i != step; }) == at.end())
      return slice(x, a.axis, at.front(), at.back() + 1, step);
  }
  return gather(x, taps, a.axis);
}

// `rows` is [outer, length, inner]. Antialiasing widens the filter by the factor that the axis shrinks by.
Value weigh_taps(const Value& rows, const ResizeMethod& method, const ResizedAxis& a) {
  const Value at = unsqueeze(source_coordinates(method, a), {1});
  const Value narrowing = method.antialias ? minimum(a.scale, 1) : scalar(1);
  const Value reach = make(Op::CEIL, {(method.mode == "cubic" ? 2 : 1) / narrowing});
  const Value taps = floor(at) + (cast(iota(size_from(reach * 2), 1, 2), FLOAT32) + 1 - reach);
  const Value inside = clamp(taps, 0, as_real(a.from) - 1), distance = abs(taps - at) * narrowing;
  Value weights = method.mode == "cubic" ? cubic_weight(distance, method.cubic_a) : relu(1 - distance);
  if (method.excludes_outside) weights = weights * cast(equal(taps, inside), FLOAT32);
  if (method.excludes_outside || method.antialias) weights = weights / sum(weights, {1});
  return sum(gather(rows, cast(inside, INT32), 1) * unsqueeze(weights, {2}), {2}, false);
}

Value resize_axis(const Value& x, const ResizeMethod& method, const ResizedAxis& a) {
  if (method.mode == "nearest" && x.rank() == 4) return take_nearest(x, method, a);
  Sizes sizes = x.sizes();
  const Size outer = product({sizes.begin(), sizes.begin() + a.axis});
  const Size inner = product({sizes.begin() + a.axis + 1, sizes.end()});
  sizes[a.axis] = a.to;
  ResizedAxis width = a;
  width.axis = 2;
  if (const Value y = resize_by_builtin(reshape(x, {outer, 1, a.from, inner}), method, {width}))
    return reshape(y, sizes);
  if (method.mode == "nearest") return take_nearest(x, method, a);
  return reshape(weigh_taps(reshape(x, {outer, a.from, inner}), method, a), sizes);
}

Value resize_axes(Value x, const ResizeMethod& method, const std::vector<ResizedAxis>& axes) {
  const bool only_skips = method.mode == "nearest" && std::ranges::all_of(axes, [](const ResizedAxis& a) {
                            return a.from.is_fixed() && a.to.is_fixed() && a.from.stand_in % a.to.stand_in == 0;
                          });
  if (Value y = only_skips ? Value() : resize_by_builtin(x, method, axes)) return y;
  for (const ResizedAxis& a : axes) x = only_skips ? take_nearest(x, method, a) : resize_axis(x, method, a);
  for (const ResizedAxis& a : method.crops() ? axes : std::vector<ResizedAxis>()) {
    const Value at = source_coordinates(method, a), is_inside = equal(at, clamp(at, 0, as_real(a.from) - 1));
    x = select(unsqueeze(is_inside, axes_between(1, x.rank() - a.axis)), x, method.extrapolation);
  }
  return x;
}

Value resize(const Value& x, const ResizeMethod& method, std::vector<ResizedAxis> axes) {
  if (axes.empty()) return x;
  if (method.mode != "nearest" && x.dtype() != FLOAT32 && x.tensor()->quant().empty()) {
    const Value y = make(Op::ROUND, {resize(cast(x, FLOAT32), method, std::move(axes))});
    return cast(x.dtype() == UINT8 ? clamp(y, 0, 255) : x.dtype() == INT8 ? clamp(y, -128, 127) : y, x.dtype());
  }
  if (axes.front().axis < 2) return resize_axes(x, method, axes);
  for (ResizedAxis& a : axes) --a.axis;
  return channels_first(resize_axes(channels_last(x), method, axes));
}

}  // namespace

DEFINE_IMPORT(Upsample) {
  const std::vector<double> stated = node.reals("scales");
  const Value scales = stated.empty() ? node.input(1) : floats(stated, {std::ssize(stated)});
  return resize(node.input(), resize_method(node), resized_axes(node, {}, scales, {}));
}

DEFINE_IMPORT(Resize) {
  if (node.opset() < 11) return import_Upsample(node);
  const ResizeMethod method = resize_method(node);
  const Value roi = node.optional_input(1);
  const bool has_roi = method.crops() && roi && !roi.is_empty();
  return resize(node.input(), method,
                resized_axes(node, has_roi ? roi : Value(), node.optional_input(2), node.optional_input(3)));
}

}  // namespace opfit::importer

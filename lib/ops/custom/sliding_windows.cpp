// TensorFlow's poolings, convolutions, Dilation2D and ExtractImagePatches, as plain loops over each window's cells.
#include "ops/custom/sliding_windows.hpp"

#include <cfloat>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

// A cell of a window that lies inside the image.
struct WindowCell {
  Dim number;  // within the window, row by row
  const float* pixel;
};

// What one result is computed from.
struct WindowView {
  std::span<const WindowCell> cells;
  Dim channels;
  Dim channel_pitch;
  const Operand* filter;

  float value(const WindowCell& cell, Dim channel) const { return cell.pixel[channel * channel_pitch]; }
};

struct Pooling {
  static constexpr int filter_axes = 0;  // beyond the spatial ones
  static Dim output_channels(Dim channels, Dim /*cells*/, const Shape& /*filter*/) { return channels; }
};

struct WindowMaximum : Pooling {
  static float result(const WindowView& window, Dim channel) {
    float most = -FLT_MAX;
    for (const WindowCell& cell : window.cells) most = std::max(most, window.value(cell, channel));
    return most;
  }
};

struct WindowMean : Pooling {
  static float result(const WindowView& window, Dim channel) {
    double sum = 0;
    for (const WindowCell& cell : window.cells) sum += window.value(cell, channel);
    return static_cast<float>(sum / static_cast<double>(window.cells.size()));
  }
};

struct WindowPatch : Pooling {
  static Dim output_channels(Dim channels, Dim cells, const Shape& /*filter*/) { return checked_mul(channels, cells); }
  static float result(const WindowView& window, Dim channel) {
    const Dim number = channel / window.channels;
    const auto cell = std::ranges::lower_bound(window.cells, number, {}, &WindowCell::number);
    return cell != window.cells.end() && cell->number == number ? window.value(*cell, channel % window.channels) : 0;
  }
};

struct WindowDilation {
  static constexpr int filter_axes = 1;
  static Dim output_channels(Dim channels, Dim /*cells*/, const Shape& filter) {
    require(filter.back() == channels, "the filter has ", filter.back(), " channels, and the input ", channels);
    return channels;
  }
  static float result(const WindowView& window, Dim channel) {
    const float* heights = window.filter->data<float>() + channel;
    float most = -FLT_MAX;
    for (const WindowCell& cell : window.cells)
      most = std::max(most, window.value(cell, channel) + heights[cell.number * window.channels]);
    return most;
  }
};

struct GroupedSum {
  static constexpr int filter_axes = 2;
  static Dim output_channels(Dim channels, Dim /*cells*/, const Shape& filter) {
    const Dim depth = filter[filter.rank() - 2];
    require(depth > 0 && channels > 0 && channels % depth == 0 && filter.back() % (channels / depth) == 0,
            "the filter ", filter, " does not fit ", channels, " channels");
    return filter.back();
  }
  static float result(const WindowView& window, Dim channel) {
    const Shape& filter = window.filter->shape();
    const Dim depth = filter[filter.rank() - 2], outputs = filter.back();
    const Dim first = channel / (outputs / (window.channels / depth)) * depth;
    const float* weights = window.filter->data<float>() + channel;
    double sum = 0;
    for (const WindowCell& cell : window.cells)
      for (Dim i = 0; i < depth; ++i)
        sum += double{window.value(cell, first + i)} * weights[(cell.number * depth + i) * outputs];
    return static_cast<float>(sum);
  }
};

struct DepthwiseSum {
  static constexpr int filter_axes = 2;
  static Dim output_channels(Dim channels, Dim /*cells*/, const Shape& filter) {
    require(filter[2] == channels, "the filter ", filter, " does not fit ", channels, " channels");
    return checked_mul(channels, filter[3]);
  }
  static float result(const WindowView& window, Dim channel) {
    const Dim multiplier = window.filter->shape()[3];
    const float* weights = window.filter->data<float>() + channel;
    double sum = 0;
    for (const WindowCell& cell : window.cells)
      sum += double{window.value(cell, channel / multiplier)} * weights[cell.number * window.channels * multiplier];
    return static_cast<float>(sum);
  }
};

std::vector<WindowAxis> window_axes_of(const Call& call) {
  return tensorflow_window(call.options(), call.in().shape(),
                           call.inputs.size() > 1 ? &call.in(In::weights).shape() : nullptr);
}

Dim cells_in(const std::vector<WindowAxis>& axes) {
  Dim cells = 1;
  for (const WindowAxis& axis : axes) cells = checked_mul(cells, axis.size);
  return cells;
}

template <class Kind>
Shapes infer_sliding(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& input = call.in().shape();
  if (Kind::filter_axes > 0) {
    require_rank(call.in(In::weights), input.rank() - 2 + Kind::filter_axes, "the filter");
    require_dtype(call.in(In::weights), call.in().dtype(), "the filter");
  }
  const std::vector<WindowAxis> axes = window_axes_of(call);
  Shape shape{input[0]};
  for (const WindowAxis& axis : axes) shape.push_back(axis.output);
  const int channel_axis = call.options()[opt::channels_first] ? 1 : input.rank() - 1;
  const Shape& filter = call.inputs.back()->shape();
  return {shape.with_inserted(channel_axis, Kind::output_channels(input[channel_axis], cells_in(axes), filter))};
}

// Appends the cells of the window at `place`, which counts through the output's spatial axes.
void collect_cells(std::span<const WindowAxis> axes, const Dim* pitches, const Shape& place, WindowCell corner,
                   std::vector<WindowCell>& cells) {
  if (axes.empty()) return cells.push_back(corner);
  const WindowAxis& axis = axes.front();
  const Dim start = axis.start(place[place.size() - axes.size()]);
  for (Dim i = std::max<Dim>(0, ceil_div(-start, axis.dilation)); i < axis.size; ++i) {
    const Dim index = start + i * axis.dilation;
    if (index >= axis.input) break;
    collect_cells(axes.subspan(1), pitches + 1, place, {corner.number * axis.size + i, corner.pixel + index * *pitches},
                  cells);
  }
}

template <class Kind>
Step prepare_sliding(const Call& call, Planner& planner) {
  const std::vector<WindowAxis> axes = window_axes_of(call);
  const double depth =
      std::is_same_v<Kind, GroupedSum> ? static_cast<double>(call.in(In::weights).shape()[axes.size()]) : 1;
  const double cells = std::is_same_v<Kind, WindowPatch> ? 1 : static_cast<double>(cells_in(axes));
  planner.add_work(static_cast<double>(call.out().size()) * cells * depth);
  return [&call, axes, is_planar = call.options()[opt::channels_first]] {
    const Shape &input = call.in().shape(), &output = call.out().shape();
    const Shape from = input.strides(), to = output.strides();
    const int channel_axis = is_planar ? 1 : input.rank() - 1, first_axis = is_planar ? 2 : 1;
    const Dim windows = output.elements() / output[0] / output[channel_axis];
    std::vector<WindowCell> inside;
    Shape place(axes.size());
    for (Dim i = 0; i < output[0] * windows; ++i) {
      for (Dim axis = place.rank() - 1, rest = i % windows; axis >= 0; rest /= axes[axis--].output)
        place[axis] = rest % axes[axis].output;
      inside.clear();
      collect_cells(axes, &from[first_axis], place, {0, call.in().data<float>() + i / windows * from[0]}, inside);
      const WindowView window{inside, input[channel_axis], from[channel_axis], call.inputs.back()};
      float* out = call.out().data<float>() + i / windows * to[0] + i % windows * to[first_axis + place.rank() - 1];
      for (Dim channel = 0; channel < output[channel_axis]; ++channel)
        out[channel * to[channel_axis]] = Kind::result(window, channel);
    }
  };
}

template <class Kind>
Definition sliding(std::string_view name) {
  return {.custom_kind = name,
          .inputs = Kind::filter_axes > 0 ? 2U : 1U,
          .types = {DType::FLOAT32},
          .infer = infer_sliding<Kind>,
          .axes = {resized_images},
          .prepare = prepare_sliding<Kind>};
}

}  // namespace

std::vector<WindowAxis> tensorflow_window(const Options& options, const Shape& input, const Shape* filter) {
  const Shape strides(options[opt::strides]), dilations(options[opt::dilations]);
  require(input.rank() == strides.rank() + 2, "the input has shape ", input, ", expected rank ", strides.rank() + 2);
  const Shape sizes = filter != nullptr ? *filter : Shape(options[opt::sizes]);
  Shape paddings(options[opt::paddings]);
  paddings.resize(2 * strides.size());
  std::vector<WindowAxis> axes;
  for (size_t i = 0; i < strides.size(); ++i) {
    const Dim length = input[i + (options[opt::channels_first] ? 2 : 1)];
    const Dim before = paddings[2 * i], after = paddings[2 * i + 1];
    WindowAxis& axis = axes.emplace_back(
        WindowAxis::of(before + length + after, sizes[i], strides[i], dilations[i], options[opt::padding]));
    axis.input = length;
    axis.pad_before += before;
    axis.pad_after += after;
  }
  return axes;
}

Definition tensorflow_avg_pool() { return sliding<WindowMean>("AvgPool"); }
Definition tensorflow_avg_pool_3d() { return sliding<WindowMean>("AvgPool3D"); }
Definition tensorflow_max_pool() { return sliding<WindowMaximum>("MaxPool"); }
Definition tensorflow_max_pool_3d() { return sliding<WindowMaximum>("MaxPool3D"); }
Definition tensorflow_conv_2d() { return sliding<GroupedSum>("Conv2D"); }
Definition tensorflow_conv_3d() { return sliding<GroupedSum>("Conv3D"); }
Definition tensorflow_depthwise_conv_2d() { return sliding<DepthwiseSum>("DepthwiseConv2dNative"); }
Definition tensorflow_dilation_2d() { return sliding<WindowDilation>("Dilation2D"); }
Definition tensorflow_extract_image_patches() { return sliding<WindowPatch>("ExtractImagePatches"); }

}  // namespace opfit::ops

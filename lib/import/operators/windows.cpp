#include "import/operators/windows.hpp"

namespace opfit::importer {
namespace {

// The padding on both sides together that gives ceil(input / stride) results.
std::optional<Dim> same_padding(const Value& x, int axis, const Window& window) {
  if (window.stride == 1) return window.extent() - 1;
  if (x.is_dynamic(axis)) return std::nullopt;
  return std::max<Dim>((ceil_div(x.dim(axis), window.stride) - 1) * window.stride + window.extent() - x.dim(axis), 0);
}

// Padding at the end that no window reaches makes no difference.
bool acts_as(const Value& x, int axis, const Window& window, Dim before, Dim after) {
  if (window.before != before || x.is_dynamic(axis)) return window.before == before && window.after == after;
  const Dim reach = x.dim(axis) + before - window.extent();
  return reach + std::min(after, window.after) >= 0 &&
         (reach + after) / window.stride == (reach + window.after) / window.stride;
}

}  // namespace

Windows stated_windows(const OnnxNode& node, const Integers& kernel) {
  const size_t count = kernel.size();
  const auto list = [&](std::string_view name, size_t length, Dim usual) {
    const Integers given = node.integers(name);
    const auto is_in_range = [&](int64_t value) {
      return value >= (usual == 0 ? -INT32_MAX : 1) && value <= INT32_MAX;
    };
    require((given.empty() || given.size() == length) && std::ranges::all_of(given, is_in_range), "its ", name, " are ",
            Shape(given));
    return given.empty() ? Integers(length, usual) : given;
  };
  const Integers strides = list("strides", count, 1), dilations = list("dilations", count, 1),
                 pads = list("pads", 2 * count, 0);
  Windows windows;
  for (size_t i = 0; i < count; ++i) {
    require(kernel[i] >= 1 && kernel[i] <= INT32_MAX, "its kernel is ", Shape(kernel));
    windows.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return windows;
}

Windows windows_over(const Value& x, const OnnxNode& node, const Integers& kernel) {
  require(!kernel.empty() && std::ssize(kernel) == x.rank() - 2, "a kernel of ", Shape(kernel),
          " does not suit an input of rank ", x.rank());
  Windows windows = stated_windows(node, kernel);
  const std::string_view rule = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (int axis = 1; rule != "NOTSET" && axis <= std::ssize(windows); ++axis) {
    Window& window = windows[axis - 1];
    window.is_same = rule == "SAME_UPPER";
    const std::optional<Dim> total = rule == "VALID" ? 0 : same_padding(x, axis, window);
    if (!total && !window.is_same) x.dim(axis);
    window.before = (total.value_or(0) + (rule == "SAME_LOWER" ? 1 : 0)) / 2;
    window.after = total.value_or(0) - window.before;
  }
  return windows;
}

Windows with_ceil_mode(const OnnxNode& node, const Value& x, Windows windows) {
  const bool rounds_up =
      node.flag("ceil_mode") && node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}) == "NOTSET";
  for (int axis = 1; rounds_up && axis <= std::ssize(windows); ++axis) {
    Window& window = windows[axis - 1];
    if (x.is_dynamic(axis) && window.extent() - window.after >= window.stride) {
      window.after += window.stride - 1;
      continue;
    }
    // The last window must start before the padding at the end.
    const Dim length = x.dim(axis) + window.before;
    const Dim last = std::min(ceil_div(std::max<Dim>(length + window.after - window.extent(), 0), window.stride),
                              (length - 1) / window.stride);
    window.after = std::max<Dim>(last * window.stride + window.extent() - length, 0);
  }
  return windows;
}

std::optional<Padding> builtin_padding(const Value& x, const Windows& windows) {
  bool is_valid = true, is_same = true;
  for (int axis = 1; axis <= std::ssize(windows); ++axis) {
    const Window& window = windows[axis - 1];
    const Dim padded = x.size(axis).stand_in + window.before + window.after;
    require(window.is_same || padded >= window.extent(), "a window of ", window.extent(),
            " does not fit a padded axis of ", padded);
    const std::optional<Dim> total = same_padding(x, axis, window);
    is_valid = is_valid && (total || !window.is_same) && acts_as(x, axis, window, 0, 0);
    is_same = is_same && (window.is_same || (total && acts_as(x, axis, window, *total / 2, *total - *total / 2)));
  }
  return is_valid ? Padding::VALID : is_same ? std::optional(Padding::SAME) : std::nullopt;
}

Value with_padding(const Value& x, const Windows& windows, const Value& value) {
  Integers before(x.rank()), after(x.rank());
  for (int axis = 1; axis <= std::ssize(windows); ++axis) {
    const Window& window = windows[axis - 1];
    if (window.is_same && window.stride > 1) x.dim(axis);
    std::tie(before[axis], after[axis]) = std::tie(window.before, window.after);
  }
  return pad(x, before, after, value);
}

Settings window_settings(const Windows& windows, Padding padding) {
  return {{opt::padding, padding}, {opt::stride_h, windows.end()[-2].stride}, {opt::stride_w, windows.back().stride}};
}

}  // namespace opfit::importer

#include <cfloat>

#include "import/operators/layers.hpp"
#include "import/operators/patches.hpp"

namespace opfit::importer {
namespace {

constexpr Dim max_dilated_cells = 1024;

Value pool(Op op, const Value& x, Windows windows, Padding padding) {
  if (windows.size() == 1) {
    windows.insert(windows.begin(), Window());
    return squeeze(pool(op, unsqueeze(x, {1}), windows, padding), {1});
  }
  Settings settings = window_settings(windows, padding);
  settings.insert(settings.end(), {{opt::filter_height, windows[0].size}, {opt::filter_width, windows[1].size}});
  return make(op, {x}, settings);
}

Value pool_dilated_axis(Op op, const Value& x, int axis, const Window& window) {
  require(window.size <= max_dilated_cells, "its dilated window has more than ", max_dilated_cells, " cells");
  Value result;
  for (Dim offset = 0; offset < window.extent(); offset += window.dilation) {
    const Dim unread = window.extent() - 1 - offset;
    const Value cell = slice(x, axis, offset, unread > 0 ? -unread : to_end, window.stride);
    result = !result ? cell : op == Op::MAX_POOL_2D ? maximum(result, cell) : result + cell;
  }
  return op == Op::MAX_POOL_2D ? result : result / static_cast<double>(window.size);
}

// Without padding. One spatial axis at a time serves for any rank, since both poolings are separable.
Value pool_each_axis(Op op, Value x, const Windows& windows) {
  for (int axis = 1; axis <= std::ssize(windows); ++axis) {
    const Window& window = windows[axis - 1];
    if (window.extent() > window.size || window.size == 1) {
      x = pool_dilated_axis(op, x, axis, window);
      continue;
    }
    Sizes sizes = x.sizes();
    const Value rows = reshape(x, {product({sizes.begin(), sizes.begin() + axis}), sizes[axis],
                                   product({sizes.begin() + axis + 1, sizes.end()})});
    const Value pooled = pool(op, rows, {window}, Padding::VALID);
    sizes[axis] = pooled.size(1);
    x = reshape(pooled, sizes);
  }
  return x;
}

bool has_builtin(const Windows& windows) {
  return windows.size() < 3 &&
         std::ranges::all_of(windows, [](const Window& window) { return window.extent() == window.size; });
}

Value pool_padded(Op op, const Value& x, const Windows& windows, const Value& filler) {
  const Value padded = with_padding(x, windows, filler);
  return has_builtin(windows) ? pool(op, padded, windows, Padding::VALID) : pool_each_axis(op, padded, windows);
}

Value max_pool(const Value& input, const Windows& windows) {
  const Value x = cast(input, DType::FLOAT32), lowest = cast(scalar(-FLT_MAX, input.dtype()), DType::FLOAT32);
  const std::optional<Padding> padding = builtin_padding(x, windows);
  if (padding && has_builtin(windows)) return pool(Op::MAX_POOL_2D, x, windows, *padding);
  return pool_padded(Op::MAX_POOL_2D, x, windows, lowest);
}

// By output position: the share of the window's cells that lie in the axis, or in the padding that counts.
Value share_counted(const Size& length, Window window, Dim before, Dim after) {
  const Value ones = full({1, length + (before + after), 1}, scalar(1));
  window.before -= before;
  window.after -= after;
  return squeeze(pool_padded(Op::AVERAGE_POOL_2D, ones, {window}, {}), {0, 2});
}

Integers spatial_axes(const Value& x) { return axes_between(2, x.rank()); }

Value norm_from_sum(const Value& x, int64_t order, const std::function<Value(const Value&)>& sum_of) {
  require(order >= 1, "its p is ", order);
  if (order <= 2) return order == 1 ? sum_of(abs(x)) : sqrt(sum_of(x * x));
  const auto power = [](const Value& base, double exponent) { return make(Op::POW, {base, scalar(exponent)}); };
  return power(sum_of(power(abs(x), static_cast<double>(order))), 1 / static_cast<double>(order));
}

}  // namespace

DEFINE_IMPORT(MaxPool) {
  const Value x = channels_last(node.input());
  const Windows windows = with_ceil_mode(node, x, windows_over(x, node, node.integers("kernel_shape")));
  const bool is_column_major = node.flag("storage_order");
  const Value y = channels_first(cast(max_pool(x, windows), x.dtype()));
  if (!node.has_output(1)) return y;
  return {y, positions_of_maxima(node.input(), y, windows, is_column_major)};
}

// TFLite's pooling never counts its padding.
Value average_pool(const OnnxNode& node, const Value& input) {
  const Value x = channels_last(input);
  const Windows stated = windows_over(x, node, node.integers("kernel_shape")),
                windows = with_ceil_mode(node, x, stated);
  const bool counts_padding = node.flag("count_include_pad");
  const std::optional<Padding> padding = builtin_padding(x, windows);
  if (has_builtin(windows) && (padding == Padding::VALID || (padding && !counts_padding)))
    return channels_first(pool(Op::AVERAGE_POOL_2D, x, windows, *padding));
  const Value y = pool_padded(Op::AVERAGE_POOL_2D, x, windows, {});
  Value shares;
  for (int axis = 1; axis <= std::ssize(windows); ++axis) {
    const Window& window = windows[axis - 1];
    const Dim before = counts_padding ? window.before : 0, after = counts_padding ? stated[axis - 1].after : 0;
    if (window.before <= before && window.after <= after) continue;
    require(!counts_padding || window.dilation == 1,
            "ONNX and ONNX Runtime disagree on a dilated window that ceil_mode takes past the padding");
    const Value own = unsqueeze(share_counted(x.size(axis), window, before, after), axes_between(1, x.rank() - axis));
    shares = shares ? shares * own : own;
  }
  return channels_first(shares ? y / maximum(shares, FLT_MIN) : y);
}

DEFINE_IMPORT(AveragePool) { return average_pool(node, node.input()); }

DEFINE_IMPORT(LpPool) {
  const Value x = channels_last(node.input());
  const Integers kernel = node.integers("kernel_shape");
  const Windows windows = with_ceil_mode(node, x, windows_over(x, node, kernel));
  return channels_first(norm_from_sum(x, node.integer("p", 2), [&](const Value& terms) {
    return pool_padded(Op::AVERAGE_POOL_2D, terms, windows, {}) * static_cast<double>(Shape(kernel).elements());
  }));
}

// Channels last, where the convolutions around it are.
Value global_average_pool(const Value& x) {
  return channels_first(mean(channels_last(x), axes_between(1, x.rank() - 1)));
}

DEFINE_IMPORT(GlobalAveragePool) { return global_average_pool(node.input()); }
DEFINE_IMPORT(GlobalMaxPool) { return reduce(Op::REDUCE_MAX, node.input(), spatial_axes(node.input())); }

DEFINE_IMPORT(GlobalLpPool) {
  return norm_from_sum(node.input(), node.integer("p", 2),
                       [](const Value& terms) { return sum(terms, spatial_axes(terms)); });
}

}  // namespace opfit::importer

"""TensorFlow's operators on images and volumes. The reference is NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from single_ops import generates
from single_ops.tensorflow import add_node


def windows_of(x, sizes, strides, dilations, pads):
    """As [batch, positions..., cells, channels], with NaN for padding."""
    axes = range(1, x.ndim - 1)
    padded = np.pad(x.astype("f8"), [(0, 0), *pads, (0, 0)], constant_values=np.nan)
    view = sliding_window_view(padded, [(n - 1) * d + 1 for n, d in zip(sizes, dilations, strict=True)], tuple(axes))
    view = view[:, *(slice(None, None, s) for s in strides), :, *(slice(None, None, d) for d in dilations)]
    return view.reshape(*view.shape[: x.ndim], -1).swapaxes(-1, -2)


def grouped_sums(windows, weights):
    depth, outputs = weights.shape[-2:]
    groups = windows.shape[-1] // depth
    cells = np.nan_to_num(windows).reshape(*windows.shape[:-1], groups, depth)
    sums = np.einsum("...kgi,kigo->...go", cells, weights.reshape(-1, depth, groups, outputs // groups))
    return sums.reshape(*sums.shape[:-2], outputs)


def depthwise_sums(windows, weights):
    return grouped_sums(windows, weights.reshape(*weights.shape[:2], 1, -1))


SLIDING = {
    "MaxPool": lambda windows: np.nanmax(windows, -2),
    "MaxPool3D": lambda windows: np.nanmax(windows, -2),
    "AvgPool": lambda windows: np.nanmean(windows, -2),
    "AvgPool3D": lambda windows: np.nanmean(windows, -2),
    "ExtractImagePatches": lambda windows: np.nan_to_num(windows).reshape(*windows.shape[:-2], -1),
    "Dilation2D": lambda windows, heights: np.nanmax(windows + heights.reshape(windows.shape[-2:]), -2),
    "Conv2D": grouped_sums,
    "Conv3D": grouped_sums,
    "DepthwiseConv2dNative": depthwise_sums,
}


@generates(*SLIDING)
def sliding(case):
    op, axes = case.op, 3 if case.op.endswith("3D") else 2
    sizes, strides, groups, depth = case.shape(axes, 3), case.shape(axes, 2), case.between(1, 2), case.between(1, 3)
    dilations = [1] * axes if "Pool" in op or op == "Dilation2D" else case.shape(axes, 2)
    reach = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations, strict=True)]
    sides = [length + case.between(0, 4) for length in reach]
    padding = case.pick("SAME", "VALID", *["EXPLICIT"] * (op in ("MaxPool", "Conv2D", "DepthwiseConv2dNative")))
    pads = [[case.between(0, size - 1) * (padding == "EXPLICIT") for _ in range(2)] for size in sizes]
    if padding == "SAME":
        totals = [max((n - 1) // s * s + r - n, 0) for n, s, r in zip(sides, strides, reach, strict=True)]
        pads = [[total // 2, total - total // 2] for total in totals]
    planar = ("Pool" in op or "Conv" in op) and case.coin()

    def laid_out(entries, neutral):
        return np.ravel([neutral, neutral, *entries] if planar else [neutral, *entries, neutral]).tolist()

    attributes = {"padding": padding, "strides": laid_out(strides, 1)}
    attributes["dilations" if "Conv" in op else "rates"] = laid_out(dilations, 1)
    if planar:
        attributes["data_format"] = "NCHW" if axes == 2 else "NCDHW"
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = laid_out(pads, [0, 0])
    x = case.array([case.between(1, 2), *sides, groups * depth])
    ends = {"Conv2D": [depth, 2 * groups], "Dilation2D": [groups * depth]}.get(op, [groups * depth, 2])
    filters = [case.array([*sizes, *ends])] if "Conv" in op or op == "Dilation2D" else []
    if not filters:
        attributes["ksize" if "Pool" in op else "ksizes"] = laid_out(sizes, 1)
    inputs = [case.input(np.moveaxis(x, -1, 1).copy() if planar else x), *map(case.constant, filters)]
    add_node(case, inputs, [case.output()], **attributes)
    y = SLIDING[op](windows_of(x, sizes, strides, dilations, pads), *filters).astype("f4")
    case.oracle = lambda _: [np.moveaxis(y, -1, 1) if planar else y]


def cubic_matrix(length, count, centred):
    a, scale, places = -0.5 if centred else -0.75, np.float32(length / count), np.arange(-2, length + 2)
    positions = (np.arange(count, dtype="f4") + centred / 2) * scale - centred / 2
    d = abs(np.round(positions * 1024)[:, None] / 1024 - places)
    weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4) * (d < 2))
    weights = weights @ ((places if centred else places.clip(0, length - 1))[:, None] == np.arange(length))
    return weights / weights.sum(1, keepdims=True)


@generates("ResizeBicubic")
def bicubic(case):
    x, size, centred = case.array(case.shape(4, 7)), case.shape(2, 12), case.coin()
    add_node(case, [case.input(x), case.constant(np.int32(size))], [case.output()], half_pixel_centers=centred)
    rows, columns = (cubic_matrix(x.shape[1 + i], size[i], centred) for i in range(2))
    case.oracle = lambda _: [np.einsum("yh,xw,nhwc->nyxc", rows, columns, x).astype("f4")]


@generates("CropAndResize")
def crops(case):
    x, size = case.array([2, case.between(2, 7), case.between(2, 7), 2]), case.shape(2, 5)
    boxes, images = case.rng.uniform(-0.2, 1.2, [3, 4]).astype("f4"), case.rng.integers(0, 2, 3, "int32")
    method = case.pick("bilinear", "nearest")
    inputs = [
        case.input(x),
        case.pick(case.input, case.constant)(boxes),
        case.input(images),
        case.constant(np.int32(size)),
    ]
    add_node(case, inputs, [case.output()], method=method, extrapolation_value=2.0)

    def blend(axis):
        ends, last = (boxes[:, axis], boxes[:, axis + 2]), x.shape[1 + axis] - 1
        places = last * (np.linspace(*ends, size[axis], axis=1) if size[axis] > 1 else np.mean(ends, 0)[:, None])
        weights = np.maximum(1 - abs(places[..., None] - np.arange(last + 1)), 0)
        return np.round(weights) if method == "nearest" else weights, (places >= 0) & (places <= last)

    (rows, has_row), (columns, has_column) = blend(0), blend(1)
    y = np.einsum("byh,bxw,bhwc->byxc", rows, columns, x[images])
    case.oracle = lambda *_: [np.where((has_row[:, :, None] & has_column[:, None])[..., None], y, 2).astype("f4")]

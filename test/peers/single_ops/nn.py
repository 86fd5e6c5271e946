"""Convolutions, matrix products, pooling and resizing."""

import numpy as np
from ai_edge_litert.schema_py_generated import Padding, TensorType

from single_ops import generates
from single_ops.case import PACKED


class Layer:
    """The operands of a sum of `depth` products for each of `channels`, with scales that spread the results."""

    def __init__(self, case, channels, depth, axis=0, per_channel=None, weights_offset=False):
        self.case, self.channels, self.dtype = case, channels, case.weights or case.dtype
        self.depth = depth
        self.input_quant, self.filter_quant, self.output_quant = case.quant(), None, None
        self.bias_type = {"float32": "float32", "int16": "int64"}.get(case.dtype, "int32")
        if self.dtype == "float32":
            return
        if per_channel is None:
            per_channel = self.dtype != "uint8" and case.coin()
        has_offset = self.dtype == "uint8" or (weights_offset and case.dtype == "int8" and not per_channel)
        scales = case.rng.uniform(0.005, 0.02, channels if per_channel else 1).astype("f4")
        self.filter_quant = (
            scales,
            case.quant("int8")[1] // 4 + 128 * (self.dtype == "uint8") if has_offset else 0,
            axis,
        )
        if self.input_quant:
            typical_weight = {"int2": 1, "int4": 4, "int16": 2e4}.get(self.dtype, 70)
            gain = 0.01 * typical_weight * np.sqrt(depth) * case.rng.uniform(0.5, 4)
            self.output_quant = self.input_quant[0] * gain, case.quant()[1]

    def input(self, shape):
        values = self.case.array(shape)
        if self.case.dtype == "float32":
            # Sums stay near the activations' bounds, so that a clamp hides neither them nor their size.
            values = (values + self.case.pick(0, 0, 3, -5)) / float(np.sqrt(self.depth) * 3)
        return self.case.input(values, self.input_quant)

    def filter(self, shape):
        case = self.case
        if self.dtype in PACKED:
            return case.packed(self.dtype, shape, self.filter_quant)
        values = case.array(shape, self.dtype)
        if self.dtype == "int8":
            values = np.maximum(values, -127)  # LiteRT's vector code counts on this
        return case.pick(case.constant, case.constant, case.input)(values, self.filter_quant)

    def bias_options(self):
        """Draws the width of int16's sums, for the operators that have an option for it."""
        if self.case.dtype != "int16" or self.case.coin():
            return {}
        self.bias_type = self.case.pick("int32", "int64")
        return {"quantized_bias_type": getattr(TensorType, self.bias_type.upper())}

    def bias(self, optional=True):
        if optional and self.case.coin():
            return []
        values = self.case.array([self.channels], self.bias_type)
        if self.bias_type == "float32":
            return [self.case.constant(values)]
        values *= 3001 if self.case.dtype == "int16" else 11
        return [self.case.constant(values, (self.filter_quant[0] * self.input_quant[0], 0))]

    def node(self, inputs, table, **fields):
        self.case.node(inputs, [self.case.output(quant=self.output_quant)], table, **fields)


def activation(case):
    return {"fused_activation_function": case.pick(0, 0, 0, 1, 2, 3)}


def sliding(case, axes="hw", most_dilation=None):
    """A window's size, the size of an input that holds it, and its options."""
    window, image = case.shape(len(axes), 4), []
    options = {"padding": case.pick(Padding.SAME, Padding.VALID), **activation(case)}
    for axis, size in zip(axes, window, strict=True):
        dilation = case.pick(1, case.between(1, most_dilation or 1))
        options[f"stride_{axis}"] = case.pick(1, 1, 2, 3)
        if most_dilation:
            options[f"dilation_{axis}_factor"] = dilation
        image.append((size - 1) * dilation + case.between(1, 9))
    return window, image, options


@generates("CONV_2D")
def convolution(case):
    groups, inputs = case.pick(1, 1, 2, 3), case.between(1, 9)
    channels = groups * case.between(1, 20)
    # LiteRT's dynamic-range kernel for a single scale ignores dilation, and its grouped one reads a scale per channel.
    is_hybrid = case.dtype == "float32" and case.weights in ("int8", "int4")
    per_channel = (groups > 1 or case.coin()) if is_hybrid else None
    window, image, options = sliding(case, most_dilation=1 if is_hybrid and not (per_channel and channels > 1) else 3)
    layer = Layer(case, channels, np.prod(window) * inputs, per_channel=per_channel)
    options |= layer.bias_options()
    data = layer.input([case.between(1, 2), *image, groups * inputs])
    layer.node([data, layer.filter([channels, *window, inputs]), *layer.bias(False)], "Conv2DOptions", **options)


@generates("DEPTHWISE_CONV_2D")
def depthwise_convolution(case):
    inputs, multiplier = case.between(1, 20), case.pick(1, 1, 2, 3)
    window, image, options = sliding(case, most_dilation=3)
    layer = Layer(case, inputs * multiplier, np.prod(window), 3, per_channel=case.dtype == "float32" or None)
    operands = [layer.input([case.between(1, 2), *image, inputs]), layer.filter([1, *window, layer.channels])]
    layer.node(operands + layer.bias(), "DepthwiseConv2DOptions", depth_multiplier=multiplier, **options)


@generates("CONV_3D")
def volume_convolution(case):
    inputs, channels = case.shape(2, 9)
    window, volume, options = sliding(case, "dhw", 2)
    layer = Layer(case, channels, np.prod(window) * inputs)
    operands = [layer.input([case.between(1, 2), *volume, inputs]), layer.filter([*window, inputs, channels])]
    layer.node(operands + layer.bias(), "Conv3DOptions", **options)


@generates("TRANSPOSE_CONV")
def transposed_convolution(case):
    batch, inputs, channels = case.between(1, 2), case.between(1, 9), case.between(1, 20)
    window, output, options = sliding(case)
    room = np.array(output) - (np.array(window) - 1 if options["padding"] == Padding.VALID else 0)
    image = -(-room // [options["stride_h"], options["stride_w"]])
    layer = Layer(case, channels, np.prod(window) * inputs, per_channel=case.dtype == "float32" or None)
    options |= layer.bias_options()
    size = case.parameter([batch, *output, channels])
    operands = [size, layer.filter([channels, *window, inputs]), layer.input([batch, *image, inputs])]
    layer.node(operands + layer.bias(), "TransposeConvOptions", **options)


@generates("FULLY_CONNECTED")
def fully_connected(case):
    channels, depth = case.shape(2, 40)
    layer = Layer(case, channels, depth, weights_offset=case.weights not in PACKED)
    options = {"keep_num_dims": case.coin(), "asymmetric_quantize_inputs": case.coin(), **layer.bias_options()}
    operands = [layer.input([*case.shape(case.between(1, 3)), depth]), layer.filter([channels, depth])]
    layer.node(operands + layer.bias(), "FullyConnectedOptions", **options, **activation(case))


@generates("BATCH_MATMUL")
def batch_matmul(case):
    rows, depth, columns = case.shape(3, 20)
    batch, adj_x, adj_y = case.shape(3, 3), case.coin(), case.coin()
    left, right = ([case.pick(1, size, size) for size in batch[case.between(0, 3) :]] for _ in range(2))
    if (case.dtype, case.weights) == ("float32", "int8"):
        # With more batch axes, LiteRT takes the scales and offsets of the wrong matrices.
        left, right = left[-1:], right[-1:]
    left += [depth, rows] if adj_x else [rows, depth]
    right += [columns, depth] if adj_y else [depth, columns]
    per_channel = None if case.dtype == "float32" else False
    layer = Layer(case, columns, depth, len(right) - 1 - adj_y, per_channel, weights_offset=True)
    options = {"adj_x": adj_x, "adj_y": adj_y, "asymmetric_quantize_inputs": case.coin()}
    layer.node([layer.input(left), layer.filter(right)], "BatchMatMulOptions", **options)


@generates("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pooling(case):
    (height, width), image, options = sliding(case)
    quant = case.quant()
    data = case.input(case.array([case.between(1, 2), *image, case.between(1, 40)]), quant)
    case.node([data], [case.output(quant=quant)], "Pool2DOptions", filter_height=height, filter_width=width, **options)


@generates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(case):
    is_bilinear, quant, align_corners = case.op == "RESIZE_BILINEAR", case.quant(), case.coin()
    data = case.input(case.array([case.between(1, 2), *case.shape(3, 12)]), quant)
    case.node(
        [data, case.parameter(case.shape(2, 24))],
        [case.output(quant=quant)],
        "ResizeBilinearOptions" if is_bilinear else "ResizeNearestNeighborOptions",
        align_corners=align_corners,
        half_pixel_centers=case.coin() and not (is_bilinear and align_corners),
    )

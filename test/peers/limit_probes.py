"""Single-operator models on each side of the limits of TFLite Micro and Vela."""

import numpy as np
from ai_edge_litert.schema_py_generated import Padding
from single_ops.case import Case

SAME, VALID = Padding.SAME, Padding.VALID
SCALES = {"int8": (0.05, 3), "uint8": (0.05, 128), "int16": (0.001, 0), "int32": (0.001, 0)}


def probe(op, shapes, result, table=None, *, dtype="int8", to=None, quant=None, **fields):
    """Among `shapes`, a list is an input's shape, a tuple a constant and its scale, and an array an int32 constant."""
    case, scale = Case(op, dtype, 0), SCALES.get(dtype)

    def operand(given):
        if isinstance(given, list):
            return case.input(case.array(given), scale)
        return case.constant(*given) if isinstance(given, tuple) else case.constant(given.astype("i4"))

    inputs = [operand(given) for given in shapes]
    results = result if isinstance(result, tuple) else [result]
    case.node(inputs, [case.output(to, quant or (None if to else scale), shape) for shape in results], table, **fields)
    return case


def ints(*values):
    return np.array(values)


def layer(shape, channels, dtype="int8", weight=1, bias=0):
    """Weights and a bias."""
    sums = np.full(channels, bias, "i8" if dtype == "int16" else "i4")
    return [(np.full(shape, weight, "i1"), (0.01, 0)), (sums, (0.01 * SCALES[dtype][0], 0))]


def slid(size, window, stride, padding, dilation=1):
    return -(-(size - ((window - 1) * dilation if padding == VALID else 0)) // stride)


def conv(image=(8, 8), window=(3, 3), stride=(1, 1), padding=SAME, dilation=1, depth=2, batch=1, groups=1, **more):
    op, dtype, channels = more.pop("op", "CONV_2D"), more.get("dtype", "int8"), more.pop("channels", 2)
    result = [batch, *(slid(*axis, padding, dilation) for axis in zip(image, window, stride, strict=True)), channels]
    shape = [channels, *window, depth // groups] if op == "CONV_2D" else [1, *window, channels]
    table = "Conv2DOptions" if op == "CONV_2D" else "DepthwiseConv2DOptions"
    fields = {
        "stride_h": stride[0],
        "stride_w": stride[1],
        "dilation_h_factor": dilation,
        "dilation_w_factor": dilation,
    }
    if op != "CONV_2D":
        fields["depth_multiplier"] = more.pop("multiplier", channels // depth)
    operands = [[batch, *image, depth], *layer(shape, channels, **more)]
    return probe(op, operands, result, table, dtype=dtype, padding=padding, **fields)


def depthwise(*args, **more):
    return conv(*args, op="DEPTHWISE_CONV_2D", **more)


def dense(depth, channels=1, rows=1, **more):
    operands = [[rows, depth], *layer([channels, depth], channels, **more)]
    return probe(
        "FULLY_CONNECTED", operands, [rows, channels], "FullyConnectedOptions", dtype=more.get("dtype", "int8")
    )


def upconv(image, window, stride, padding=SAME, short=0, **more):
    axes = zip(image, window, stride, strict=True)
    result = [1, *(n * s + (k - s) * (padding == VALID) - short for n, k, s in axes), 2]
    weights, bias = layer([2, *window, 2], 2, **more)
    fields = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1], "dtype": more.get("dtype", "int8")}
    return probe(
        "TRANSPOSE_CONV", [ints(*result), weights, [1, *image, 2], bias], result, "TransposeConvOptions", **fields
    )


def pool(op, image, window, stride=1, padding=VALID):
    result = [1, *(slid(size, side, stride, padding) for size, side in zip(image, window, strict=True)), 1]
    fields = {"filter_height": window[0], "filter_width": window[1], "stride_h": stride, "stride_w": stride}
    return probe(op, [[1, *image, 1]], result, "Pool2DOptions", padding=padding, **fields)


def reduced(op, shape, axes, **more):
    result = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return probe(op, [shape, ints(*axes)], result, "ReducerOptions", keep_dims=True, **more)


def arg_max(shape, axis):
    result = shape[:axis] + shape[axis + 1 :]
    return probe("ARG_MAX", [shape, np.array(axis)], result, "ArgMaxOptions", to="int32", output_type=2)


def softmax(shape, dtype="int8", to=None, is_flat=False, op="SOFTMAX"):
    quant = (2**-15, 0) if dtype == "int16" else (2**-16, -32768) if to else (2**-8, -128)
    if op == "SOFTMAX":
        case = probe(op, [shape], shape, "SoftmaxOptions", dtype=dtype, to=to, quant=quant, beta=1.0)
    else:
        case = probe(op, [shape], shape, quant=(2**-4, 127))
    case.inputs[0] *= not is_flat
    return case


def resize(op, image, size, batch=1, **fields):
    table = "ResizeBilinearOptions" if op == "RESIZE_BILINEAR" else "ResizeNearestNeighborOptions"
    return probe(op, [[batch, *image, 2], ints(*size)], [batch, *size, 2], table, **fields)


def transpose(shape, order, **more):
    return probe("TRANSPOSE", [shape, ints(*order)], [shape[axis] for axis in order], **more)


def strided(shape, strides, begin=0, **fields):
    result = [-(-(size - begin % size) // step) for size, step in zip(shape, strides, strict=True)]
    operands = [shape, ints(*[begin] * len(shape)), ints(*shape), ints(*strides)]
    return probe(
        "STRIDED_SLICE", operands, result[fields.get("shrink_axis_mask", 0) :], "StridedSliceOptions", **fields
    )


def matmul(rows, depth, columns, batch=()):
    operands = [[*batch, rows, depth], [*batch, depth, columns]]
    return probe("BATCH_MATMUL", operands, [*batch, rows, columns], "BatchMatMulOptions", quant=(0.5, 0))


def joined(count, shape=(2,), **more):
    return probe("CONCATENATION", [list(shape)] * count, [shape[0] * count, *shape[1:]], "ConcatenationOptions", **more)


def padded(op, shape, axis, **more):
    paddings = np.array([[int(i == axis)] * 2 for i in range(len(shape))])
    result = [size + 2 * (i == axis) for i, size in enumerate(shape)]
    return probe(op, [shape, paddings], result, "MirrorPadOptions" if op == "MIRROR_PAD" else None, **more)


def of_rank(op, rank, dtype="int8", broadcasts=False):
    shape = [2] * rank
    if op in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        return probe(op, [shape, [2, 1] if broadcasts else shape], shape, dtype=dtype, to="bool")
    if op in (
        "ADD",
        "SUB",
        "MUL",
        "DIV",
        "MAXIMUM",
        "MINIMUM",
        "SQUARED_DIFFERENCE",
        "FLOOR_DIV",
        "FLOOR_MOD",
        "PRELU",
    ):
        table = f"{op.title()}Options" if len(op) == 3 else None
        return probe(op, [shape, [2, 1] if broadcasts else shape], shape, table, dtype=dtype)
    made = {
        "RESHAPE": lambda: probe(op, [shape, ints(2**rank)], [2**rank], dtype=dtype),
        "TRANSPOSE": lambda: transpose(shape, range(rank)[::-1], dtype=dtype),
        "STRIDED_SLICE": lambda: strided(shape, [1] * rank, 1, dtype=dtype),
        "SLICE": lambda: probe(op, [shape, ints(*[1] * rank), ints(*[1] * rank)], [1] * rank, dtype=dtype),
        "CONCATENATION": lambda: joined(2, shape, dtype=dtype),
        "PAD": lambda: padded(op, shape, rank - 2, dtype=dtype),
        "MEAN": lambda: reduced(op, [1, *shape[1:]], [1], dtype=dtype),
        "SUM": lambda: reduced(op, shape, [1], dtype=dtype),
        "REDUCE_MAX": lambda: reduced(op, shape, [1], dtype=dtype),
        "SOFTMAX": lambda: softmax(shape),
        "BATCH_MATMUL": lambda: matmul(2, 2, 2, shape[2:]),
        "L2_NORMALIZATION": lambda: probe(op, [shape], shape, "L2NormOptions", dtype="float32"),
    }
    return made[op]() if op in made else probe(op, [shape], shape, dtype=dtype)

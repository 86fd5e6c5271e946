"""Small models on both sides of the tim-vx target's rules."""

from collections import namedtuple

import numpy as np
from tflite_files import Model

Value = namedtuple("Value", "index shape dtype")
USUAL = {"int8": (0.05, 0), "uint8": (0.05, 100), "int16": (0.05, 0)}
TABLES = {
    **{op: op.title() + "Options" for op in ("ADD", "SUB", "MUL", "DIV", "GATHER", "PACK", "SPLIT", "SQUEEZE", "GELU")},
    "ARG_MAX": "ArgMaxOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "CONV_3D": "Conv3DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "ONE_HOT": "OneHotOptions",
    "REDUCE_MAX": "ReducerOptions",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "SPACE_TO_DEPTH": "SpaceToDepthOptions",
    "SPLIT_V": "SplitVOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
}
STRIDES = {"stride_h": 1, "stride_w": 1}


class Sketch:
    """A model whose outputs are the results that nothing reads. `quant` is as for Graph.tensor, or "usual"."""

    def __init__(self, build):
        self.rng, self.graph, self.inputs = np.random.default_rng(0), Model().main, []
        build(self)
        nodes = self.graph.flat.operators
        read = {index for node in nodes for index in node.inputs}
        self.graph.flat.outputs = [index for node in nodes for index in node.outputs if index not in read]
        self.model = self.graph.model.to_bytes()

    def array(self, shape, dtype):
        if dtype.startswith("float"):
            return np.asarray(self.rng.normal(0, 2, shape), dtype)
        low, high = {"b": (0, 2), "u": (0, 200)}.get(dtype[0], (-100, 100))
        return np.asarray(self.rng.integers(low, high, shape), dtype)

    def tensor(self, shape, dtype, quant, data=None):
        quant = USUAL.get(dtype) if quant == "usual" else quant
        return Value(self.graph.tensor(dtype, shape, quant, data), list(shape), dtype)

    def fed(self, shape, dtype="float32", quant="usual", values=None):
        self.inputs.append(self.array(shape, dtype) if values is None else np.array(values, dtype).reshape(shape))
        self.graph.flat.inputs.append((value := self.tensor(shape, dtype, quant)).index)
        return value

    def stored(self, shape, dtype="float32", quant="usual"):
        return self.tensor(shape, dtype, quant, self.array(shape, dtype).tobytes())

    def op(self, op, inputs, shape=None, dtype=None, quant="usual", more=(), **fields):
        """Plain numbers and lists become int32 constants. The result is like the first Value, unless told."""
        like = next(x for x in inputs if isinstance(x, Value))
        shapes = [like.shape if shape is None else shape, *more]
        results = [self.tensor(each, dtype or like.dtype, quant) for each in shapes]
        indices = [x.index if isinstance(x, Value) else self.graph.constant(np.array(x, "int32")) for x in inputs]
        self.graph.node(op, indices, [y.index for y in results], TABLES.get(op), **fields)
        return results[0]

    def reshape(self, x, shape):
        return self.op("RESHAPE", [x, shape], shape)

    def transpose(self, x, order):
        return self.op("TRANSPOSE", [x, order], [x.shape[axis] for axis in order])

    def pool(self, x, op="MAX_POOL_2D", quant="usual"):
        return self.op(op, [x], quant=quant, filter_height=2, filter_width=2, **STRIDES)

    def pooled(self, shape, dtype="float32", quant="usual", op="MAX_POOL_2D"):
        return self.pool(self.fed(shape, dtype, quant), op, quant)

    def reduce(self, x, axes):
        return self.op("REDUCE_MAX", [x, axes], [n for axis, n in enumerate(x.shape) if axis not in axes])

    def search(self, x, axis):
        return self.op("ARG_MAX", [x, axis], x.shape[:axis] + x.shape[axis + 1 :], "int32", output_type=2)

    def concatenate(self, x, y):
        return self.op("CONCATENATION", [x, y], [x.shape[0] + y.shape[0], *x.shape[1:]])

    def shared_reshape(self, dtype="float32"):
        x = self.reshape(self.fed([9], dtype, values=range(1, 10)), [3, 3])
        self.op("MAXIMUM", [x, self.fed([3, 3], dtype)])
        return x

    def depthwise(self, shape, window, multiplier=1):
        weights, bias = (
            self.stored([1, *window, shape[3]], "int8", (0.005, 0)),
            self.stored(shape[3:], "int32", (25e-5, 0)),
        )
        operands = [self.fed(shape, "int8"), weights, bias]
        return self.op("DEPTHWISE_CONV_2D", operands, depth_multiplier=multiplier, **STRIDES)

    def deconvolve(self, sizes, weights="float32", **fields):
        operands = [sizes, self.stored([2, 1, 1, 2], weights), self.fed([1, 2, 2, 2])]
        return self.op("TRANSPOSE_CONV", operands, sizes, "float32", **{**STRIDES, **fields})

    def convolve_3d(self, weights, **fields):
        return self.op("CONV_3D", [self.fed([1, 3, 3, 3, 2]), weights], stride_d=1, **STRIDES, **fields)

    def split(self, x, sizes):
        return self.op("SPLIT_V", [x, sizes, 0], [3], more=[[2]], num_splits=2)

    def one_hot(self, on, off, axis=2):
        indices, shape = self.parameter([[0, 1, 2], [3, 1, 2]]), [2, 3]
        return self.op("ONE_HOT", [indices, 4, on, off], [*shape[:axis], 4, *shape[axis:]], on.dtype, axis=axis)

    def pack(self, x, y, axis):
        return self.op("PACK", [x, y], [*x.shape[:axis], 2, *x.shape[axis:]], values_count=2, axis=axis)

    def rising(self, shape):
        return self.fed(shape, values=range(np.prod(shape)))

    def parameter(self, values):
        return self.fed(np.shape(values), "int32", values=values)

    def negative_image(self):
        return self.op("NEG", [self.pooled([2, 4, 5, 3])])

    def clamped(self, times):
        x = self.fed([256], "uint8", quant := (0.08154, 75), range(256))
        for _ in range(times):
            x = self.op("RELU6", [x], quant=quant)


# Each breaks the rule that its name begins with. The delegate refuses it, fails on it, or gets it wrong.
BREAKING = {
    "not-empty": lambda s: s.op("NEG", [s.fed([2, 0])]),
    "long-axis": lambda s: s.op("NEG", [s.fed([1, 65536])]),
    "long-search": lambda s: s.search(s.rising([65536, 2]), 0),
    "weight-type": lambda s: s.op("FULLY_CONNECTED", [s.fed([1, 4]), s.stored([2, 4], "int8")], [1, 2]),
    "weight-type TRANSPOSE_CONV": lambda s: s.deconvolve([1, 2, 2, 2], "int8"),
    "quantised-bytes": lambda s: s.op(
        "SPACE_TO_DEPTH", [s.fed([1, 2, 2, 1], "uint8", None)], [1, 1, 1, 4], quant=None, block_size=2
    ),
    "int32-activation": lambda s: s.op("ADD", [s.fed([4], "int32"), s.fed([4], "int32")], fused_activation_function=2),
    "grouped-batch": lambda s: s.op("CONV_2D", [s.fed([2, 2, 2, 2]), s.stored([2, 1, 1, 1]), s.stored([2])], **STRIDES),
    "one-adjoint": lambda s: s.op("BATCH_MATMUL", [s.fed([2, 2]), s.fed([2, 2])], adj_x=True, adj_y=True),
    "slice-batch": lambda s: s.op("SLICE", [s.fed([2, 2, 2, 2]), [0] * 4, [1, 2, 2, 2]], [1, 2, 2, 2]),
    "same-scale": lambda s: s.op("RESHAPE", [s.fed([2, 2], "int8"), [4]], [4], quant=(0.1, 3)),
    "deconv-reach": lambda s: s.deconvolve([1, 6, 6, 2], stride_h=3, stride_w=3),
    "split-sizes": lambda s: s.split(s.fed([5]), [-1, 2]),
    "permutation": lambda s: s.transpose(s.fed([2, 3]), [-1, 0]),
    "equal-ranks": lambda s: s.op("SELECT_V2", [s.fed([3], "bool"), s.fed([2, 3]), s.fed([2, 3])], [2, 3], "float32"),
    "depth-multiplier": lambda s: s.depthwise([1, 3, 3, 2], [2, 2], multiplier=0),
    "rank": lambda s: s.op("NEG", [s.fed([1, 1, 1, 1, 1, 2, 2])]),
    "result-rank": lambda s: s.reshape(s.fed([4]), [1, 1, 1, 1, 1, 2, 2]),
    "no-int64": lambda s: s.op("NEG", [s.fed([2], "int64")]),
    "type": lambda s: s.op("CAST", [s.fed([3], "uint32")], dtype="float32"),
    "type float64": lambda s: s.reshape(s.fed([2, 2], "float64"), [4]),
    "no-int16-result": lambda s: s.reshape(s.fed([2, 2], "int16"), [4]),
    "no-scalar-result": lambda s: s.search(s.fed([4]), 0),
    "constant-parameter": lambda s: s.op("REDUCE_MAX", [s.fed([3, 3]), s.parameter([1])], [3]),
    "constant-parameter PAD": lambda s: s.op("PAD", [s.fed([2]), s.parameter([[1, 0]])], [3]),
    "constant-parameter ONE_HOT": lambda s: s.one_hot(s.fed([]), s.fed([])),
    "constant-first": lambda s: s.op(
        "SPLIT", [s.parameter(1), s.fed([4, 4])], [4, 2], "float32", more=[[4, 2]], num_splits=2
    ),
    "constant-filter": lambda s: s.convolve_3d(s.fed([1, 1, 1, 2, 2])),
    "constant-shape": lambda s: s.op("SCATTER_ND", [s.parameter([[1]]), s.fed([1]), s.parameter([3])], [3], "float32"),
    "no-int16-input": lambda s: s.op("DEQUANTIZE", [s.fed([4], "int16")], dtype="float32"),
    "per-tensor": lambda s: s.op("QUANTIZE", [s.fed([2, 2])], dtype="int8", quant=([0.1, 0.2], 0, 0)),
    "select-type": lambda s: s.op(
        "SELECT_V2", [s.fed([3], "bool"), s.fed([3], "int8"), s.fed([3], "int8")], dtype="int8"
    ),
    "one-hot-type": lambda s: s.one_hot(s.stored([], "bool"), s.stored([], "bool")),
    "one-hot-type int32": lambda s: s.one_hot(s.stored([], "int32"), s.stored([], "int32")),
    "one-hot-axis": lambda s: s.one_hot(s.stored([]), s.stored([]), 1),
    "matmul-type": lambda s: s.op("BATCH_MATMUL", [s.fed([2, 2], "int8"), s.fed([2, 2], "int8")], dtype="int32"),
    "conv-3d-dilation": lambda s: s.convolve_3d(s.stored([2, 2, 2, 2, 2]), dilation_h_factor=2),
    "slice-masks": lambda s: s.op("STRIDED_SLICE", [s.fed([3]), [0, 0], [0, 3], [1, 1]], [1, 3], new_axis_mask=1),
    "block-rank": lambda s: s.op("SPACE_TO_BATCH_ND", [s.fed([1, 4, 2]), [2], [[0, 0]]], [2, 2, 2]),
    "ignored-activation": lambda s: s.deconvolve([1, 2, 2, 2], fused_activation_function=1),
    "gelu-form": lambda s: s.op("GELU", [s.fed([64], values=np.linspace(-4, 0, 64))]),
    "inferred-rank": lambda s: s.pool(s.op("GATHER", [s.fed([2, 1, 4, 5, 3]), 1], [1, 4, 5, 3])),
    "inferred-rank batch_dims": lambda s: s.transpose(
        s.op("GATHER", [s.fed([2, 4, 5, 3]), [[1, 0, 3], [2, 2, 1]]], [2, 3, 5, 3], axis=1, batch_dims=1), [3, 2, 1, 0]
    ),
    "inferred-rank PACK": lambda s: s.op("ADD", [s.pack(s.fed([]), s.fed([]), 0), s.fed([2])]),
    "inferred-layout": lambda s: s.op("ADD", [s.reduce(s.negative_image(), [1]), s.stored([2, 5, 3])]),
    "inferred-layout PACK": lambda s: s.concatenate(
        s.pack(s.negative_image(), s.negative_image(), 0), s.stored([2, 2, 4, 5, 3])
    ),
    "inferred-layout PRELU": lambda s: s.op("PRELU", [s.negative_image(), s.stored([3])]),
    "inferred-layout computed slope": lambda s: s.op("PRELU", [s.negative_image(), s.fed([4, 5, 3])]),
    "unit-axes": lambda s: s.transpose(s.fed([7, 5, 1, 4]), [2, 1, 3, 0]),
    "unit-axes channels first": lambda s: s.transpose(s.pooled([1, 4, 5, 3]), [1, 0, 2, 3]),
    "unit-axes PACK": lambda s: s.pack(s.pooled([2, 1, 5, 3]), s.pooled([2, 1, 5, 3]), 2),
    "same-operands": lambda s: s.op("SUB", [s.shared_reshape()] * 2),
    "same-operands BATCH_MATMUL": lambda s: s.op("BATCH_MATMUL", [s.shared_reshape()] * 2),
    "long-reduction": lambda s: s.reduce(s.rising([32768, 2]), [0]),
    "long-reduction of an image": lambda s: s.reduce(s.rising([1, 256, 256, 2]), [1, 2]),
    "repeated-clamp": lambda s: s.clamped(3),
    "single-value": lambda s: s.depthwise([1, 1, 1, 1], [3, 3]),
}

# Each comes close to a rule, and runs.
FITTING = {
    "longest axis": lambda s: s.op("NEG", [s.fed([1, 65535])]),
    "long first axis": lambda s: s.op("NEG", [s.fed([65536, 1])]),
    "longest search": lambda s: s.search(s.rising([65535, 2]), 0),
    "longest reduction": lambda s: s.reduce(s.rising([2, 32767, 2]), [1]),
    "float ONE_HOT": lambda s: s.one_hot(s.stored([]), s.stored([])),
    "first axis hot": lambda s: s.one_hot(s.stored([]), s.stored([]), 0),
    "rank 6": lambda s: s.op("NEG", [s.fed([1, 1, 1, 1, 2, 2])]),
    "plain bytes pooled": lambda s: s.pooled([1, 3, 3, 2], "int8", None),
    "plain bytes averaged": lambda s: s.pooled([1, 3, 3, 2], "uint8", None, "AVERAGE_POOL_2D"),
    "plain bytes searched": lambda s: s.search(s.fed([9, 300], "uint8", None), 1),
    "bool searched": lambda s: s.search(s.fed([40, 7, 3], "bool"), 1),
    "one pixel beyond reach": lambda s: s.deconvolve([1, 4, 4, 2], stride_h=2, stride_w=2),
    "last size open": lambda s: s.split(s.fed([5]), [3, -1]),
    "ranks compared": lambda s: s.op("LESS", [s.fed([3]), s.fed([2, 3])], [2, 3], "bool"),
    "squeezed to a scalar": lambda s: s.op("ADD", [s.fed([2, 3]), s.op("SQUEEZE", [s.fed([1, 1])], [])]),
    "8-bit exact GELU": lambda s: s.op(
        "GELU", [s.fed([256], "int8", (1 / 32, 0), range(-128, 128))], quant=(0.002, -40)
    ),
    "scalar index": lambda s: s.op("GATHER", [s.fed([2, 4, 5]), 1], [4, 5]),
    "constant after global pooling": lambda s: s.op("ADD", [s.reduce(s.negative_image(), [1, 2]), s.stored([2, 3])]),
    "slope of rank 3": lambda s: s.op("PRELU", [s.negative_image(), s.stored([4, 1, 3])]),
    "8-bit unit axis": lambda s: s.transpose(s.fed([7, 5, 1, 4], "int8"), [2, 1, 3, 0]),
    "square": lambda s: s.op("MUL", [s.shared_reshape()] * 2),
    "one clamp": lambda s: s.clamped(1),
    "two values": lambda s: s.depthwise([1, 1, 1, 2], [3, 3]),
}

"""Seeded, valid graphs of several operators, on the kinds that targets lower."""

from dataclasses import dataclass

import numpy as np
from single_ops.case import Case
from tflite_files import Graph

MAX_ELEMENTS = 3000
STEPS = []
step = STEPS.append


@dataclass
class Value:
    index: int
    shape: list
    quant: tuple | None

    @property
    def rank(self):
        return len(self.shape)


class RandomGraph(Case):
    """Each step reads values that exist, so tensors are shared; whatever is not picked as an output is dead."""

    def __init__(self, seed, image=None):
        super().__init__(None, ["float32", "float32", "int8", "uint8"][seed % 4], seed)
        self.is_float = self.dtype == "float32"
        self.values = [self.fed(self.shape(4, 7)), self.fed(self.pick([], [2, 0], *map(self.shape, (1, 2, 3, 5))))]
        if image:
            self.values = [self.fed(image)]
        for _ in range(self.between(2, 8)):
            while self.pick(*STEPS)(self, self.pick(self.values[-1], self.values[-1], *self.values)) is False:
                pass
        if self.pick(True, False, False, False, False):
            self.stored(self.shape(2))
        outputs = [self.values[-1], self.values[-2], self.pick(*self.values)]
        self.graph.flat.outputs += sorted({value.index for value in outputs})

    def fed(self, shape):
        array, quant = self.array(shape), self.quant()
        return Value(self.input(array // 2 if self.coin() else array, quant), shape, quant)

    def stored(self, shape, quant=None):
        quant = quant or self.quant()
        self.values.append(Value(self.constant(self.array(shape), quant), shape, quant))
        return self.values[-1]

    def ints(self, values):
        return self.constant(np.asarray(values, "int32"))

    def emit(self, op, inputs, shapes, quant, table=None, **fields):
        made = [Value(self.graph.tensor(self.dtype, shape, quant), list(shape), quant) for shape in shapes]
        self.graph.node(op, [getattr(x, "index", x) for x in inputs], [y.index for y in made], table, **fields)
        self.values += made

    def activation(self):
        return {"fused_activation_function": self.pick(0, 0, 1, 2, 3)}

    def window(self, x, sizes):
        """The options and the output's height and width, or None if the value is no image."""
        if x.rank != 4 or 0 in x.shape:
            return None
        strides = self.shape(2, 3)
        valid = self.coin() and all(size <= side for size, side in zip(sizes, x.shape[1:3], strict=True))
        sides = [-(-(x.shape[1 + i] - valid * (sizes[i] - 1)) // strides[i]) for i in range(2)]
        return {"padding": int(valid), "stride_h": strides[0], "stride_w": strides[1], **self.activation()}, sides


def is_small(x, least_rank=1, most_rank=5):
    return least_rank <= x.rank <= most_rank and 0 < np.prod(x.shape) < MAX_ELEMENTS


def replaced(shape, axis, *sizes):
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


@step
def unary(g, x):
    floats = ["NEG", "ABS", "HARD_SWISH", "TANH", "LOGISTIC"] if g.is_float else []
    op = g.pick("RELU", "RELU6", "RELU_N1_TO_1", *floats)
    return 0 not in x.shape and g.emit(op, [x], [x.shape], g.pick(x.quant, g.quant()))


@step
def binary(g, x):
    if not is_small(x, 0):
        return False
    op = g.pick("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
    selects = op.startswith("M") and op != "MUL"
    peers = [y for y in g.values if y.shape == x.shape and (not selects or y.quant == x.quant)]
    y = g.pick(*peers) if g.coin() else g.stored([g.pick(1, n) for n in x.shape[g.between(0, x.rank) :]], x.quant)
    options = {} if selects else {"table": op.title() + "Options", **g.activation()}
    return g.emit(op, g.pick([x, y], [y, x]), [x.shape], x.quant if selects else g.quant(), **options)


@step
def pool(g, x):
    sizes = g.shape(2, 4)
    if (window := g.window(x, sizes)) is None:
        return False
    op, shape = g.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [x.shape[0], *window[1], x.shape[3]]
    return g.emit(
        op, [x], [shape], x.quant, "Pool2DOptions", filter_height=sizes[0], filter_width=sizes[1], **window[0]
    )


@step
def convolution(g, x):
    sizes, depthwise = g.shape(2, 3), g.coin()
    if not is_small(x) or (window := g.window(x, sizes)) is None:
        return False
    channels = x.shape[3] if depthwise else g.between(1, 5)
    scale, zero = 0.005, 128 * (g.dtype == "uint8")
    weights = g.array([1 if depthwise else channels, *sizes, x.shape[3]])
    if g.is_float:
        operands = [g.constant(weights / 8), g.constant(g.array([channels]))]
    else:
        bias = g.constant(g.array([channels], "int32"), (np.float32(x.quant[0]) * np.float32(scale), 0))
        operands = [g.constant(np.maximum(weights, zero - 127), (scale, zero)), bias]
    op, options = "CONV_2D", {"table": "Conv2DOptions"}
    if depthwise:
        op, options = "DEPTHWISE_CONV_2D", {"table": "DepthwiseConv2DOptions", "depth_multiplier": 1}
    return g.emit(op, [x, *operands], [[x.shape[0], *window[1], channels]], g.quant(), **options, **window[0])


@step
def pad(g, x):
    if not is_small(x, 1, 4):
        return False
    mirrors, spatial = g.coin(), x.rank == 4 and g.coin()
    amounts = np.array([[g.between(0, min(2, n - 1) if mirrors else 2) for _ in range(2)] for n in x.shape])
    if spatial:
        amounts[[0, 3]] = 0
    op, options = ("MIRROR_PAD", {"table": "MirrorPadOptions", "mode": g.pick(0, 1)}) if mirrors else ("PAD", {})
    return g.emit(op, [x, g.ints(amounts)], [(x.shape + amounts.sum(1)).tolist()], x.quant, **options)


@step
def split(g, x):
    if not is_small(x, 1, 4):
        return False
    length = x.shape[axis := g.between(0, x.rank - 1)]
    if g.pick(True, False, False):
        shapes = [replaced(x.shape, axis)] * length
        return x.rank > 1 and g.emit("UNPACK", [x], shapes, x.quant, "UnpackOptions", num=length, axis=axis)
    if g.coin():
        parts = g.pick(*(n for n in range(1, length + 1) if length % n == 0))
        shapes = [replaced(x.shape, axis, length // parts)] * parts
        return g.emit("SPLIT", [g.ints(axis - x.rank), x], shapes, x.quant, "SplitOptions", num_splits=parts)
    first = g.between(0, length)
    shapes, operands = (
        [replaced(x.shape, axis, n) for n in (first, length - first)],
        [g.ints([-1, length - first]), g.ints(axis)],
    )
    return g.emit("SPLIT_V", [x, *operands], shapes, x.quant, "SplitVOptions", num_splits=2)


@step
def join(g, x):
    if not is_small(x, 1, 4):
        return False
    peers = [y for y in g.values if y.shape == x.shape and y.quant == x.quant]
    parts, axis = [g.pick(*peers) for _ in range(g.pick(1, 2, 3, 7))], g.between(0, x.rank - 1)
    if g.coin():
        shape = replaced(x.shape, axis, len(parts), x.shape[axis])
        return g.emit("PACK", parts, [shape], x.quant, "PackOptions", values_count=len(parts), axis=axis)
    shape = replaced(x.shape, axis, len(parts) * x.shape[axis])
    return g.emit("CONCATENATION", parts, [shape], x.quant, "ConcatenationOptions", axis=axis)


@step
def strided_slice(g, x):
    if not is_small(x):
        return False
    begins, steps = [g.between(0, n - 1) for n in x.shape], [g.pick(1, 1, 1, 2, 3, -1) for _ in x.shape]
    shape = [len(range(n)[begin::by]) for n, begin, by in zip(x.shape, begins, steps, strict=True)]
    operands = [g.ints(begins), g.ints([0] * x.rank), g.ints(steps)]
    return g.emit("STRIDED_SLICE", [x, *operands], [shape], x.quant, "StridedSliceOptions", end_mask=2**x.rank - 1)


@step
def rearrange(g, x):
    if x.rank == 0:
        return g.emit("EXPAND_DIMS", [x, g.ints(0)], [[1]], x.quant)
    order = g.rng.permutation(x.rank)
    shape = [x.shape[axis] for axis in order]
    if g.coin() and 0 not in shape:
        return g.emit("TRANSPOSE", [x, g.ints(order)], [shape], x.quant)
    shape = shape if g.coin() or 0 in shape else [1] * (4 - x.rank) + shape
    return g.emit("RESHAPE", [x, g.ints(shape)], [shape], x.quant)


@step
def reduce(g, x):
    if not is_small(x):
        return False
    axes, keeps = sorted({g.between(0, x.rank - 1) for _ in range(2)}), g.coin()
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keeps or axis not in axes]
    op = g.pick("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    return g.emit(op, [x, g.ints(axes)], [shape], x.quant, "ReducerOptions", keep_dims=keeps)


@step
def resize(g, x):
    if not is_small(x, 4, 4):
        return False
    sides = [side * g.between(1, 3) for side in x.shape[1:3]]
    options = {"table": "ResizeNearestNeighborOptions", "half_pixel_centers": g.coin()}
    return g.emit("RESIZE_NEAREST_NEIGHBOR", [x, g.ints(sides)], [[x.shape[0], *sides, x.shape[3]]], x.quant, **options)


@step
def search_and_look_up(g, x):
    """Floats are searched only as they come in, since a sum in another order may turn a near tie."""
    x = g.values[0] if g.is_float else x
    if not is_small(x, 1, 4):
        return False
    axis, op = g.between(0, x.rank - 1), g.pick("ARG_MAX", "ARG_MIN")
    shape = replaced(x.shape, axis)
    indices = (g.graph.output if g.coin() else g.graph.tensor)("int64", shape)
    g.graph.node(op, [x.index, g.ints(axis)], [indices], op.title().replace("_", "") + "Options", output_type=4)
    table = g.stored([x.shape[axis]])
    return g.emit("GATHER", [table, indices], [shape], table.quant, "GatherOptions")


@step
def branch(g, x):
    if not g.is_float or not is_small(x):
        return False
    branches = [Graph(g.model), Graph(g.model)]
    for graph, op in zip(branches, ("NEG", "TANH"), strict=True):
        graph.node(op, [graph.input("float32", x.shape)], [graph.output("float32", x.shape)])
    choices = {"then_subgraph_index": branches[0].index, "else_subgraph_index": branches[1].index}
    return g.emit("IF", [g.input(g.array([1], "bool")), x], [x.shape], None, "IfOptions", **choices)


@step
def loop(g, x):
    """Halves and shifts the value, from none to three times."""
    if not g.is_float or not is_small(x):
        return False
    condition, body = Graph(g.model), Graph(g.model)
    count, _ = condition.input("int32", []), condition.input("float32", x.shape)
    condition.node("LESS", [count, condition.constant(np.int32(g.between(0, 3)))], [condition.output("bool")])
    count, value, half = body.input("int32", []), body.input("float32", x.shape), body.tensor("float32", x.shape)
    body.node("ADD", [count, body.constant(np.int32(1))], [body.output("int32")], "AddOptions")
    body.node("DIV", [value, body.constant(np.float32(2))], [half], "DivOptions")
    body.node("SUB", [body.constant(g.array(x.shape[-1:])), half], [body.output("float32", x.shape)], "SubOptions")
    g.values.append(y := Value(g.graph.tensor("float32", x.shape), x.shape, None))
    parts = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    return g.graph.node("WHILE", [g.ints(0), x.index], [g.graph.tensor("int32"), y.index], "WhileOptions", **parts)


@step
def copy_parts(g, x):
    if not is_small(x, 1, 4):
        return False
    op = g.pick("TILE", "REVERSE_V2", "SLICE", "SQUEEZE")
    if op == "TILE":
        multiples = [g.pick(1, 1, 2, 3) for _ in x.shape]
        return g.emit(op, [x, g.ints(multiples)], [np.multiply(x.shape, multiples).tolist()], x.quant)
    if op == "REVERSE_V2":
        return g.emit(op, [x, g.ints([g.between(0, x.rank - 1)])], [x.shape], x.quant)
    if op == "SQUEEZE":
        return g.emit(op, [x], [[n for n in x.shape if n != 1]], x.quant, "SqueezeOptions")
    begins = [g.between(0, n - 1) for n in x.shape]
    shape = [g.between(1, n - begin) for n, begin in zip(x.shape, begins, strict=True)]
    sizes = [-1 if begin + size == n else size for n, begin, size in zip(x.shape, begins, shape, strict=True)]
    return g.emit(op, [x, g.ints(begins), g.ints(sizes)], [shape], x.quant)


@step
def float_layer(g, x):
    if not g.is_float or not is_small(x, 1, 4):
        return False
    op = g.pick("FULLY_CONNECTED", "SOFTMAX", "PRELU", *["TRANSPOSE_CONV", "RESIZE_BILINEAR"] * (x.rank == 4))
    depth, units = x.shape[-1], g.between(1, 5)
    if op == "FULLY_CONNECTED":
        operands = [x, g.constant(g.array([units, depth]) / 8), g.constant(g.array([units]))]
        options = {"keep_num_dims": True, **g.activation()}
        return g.emit(op, operands, [[*x.shape[:-1], units]], None, "FullyConnectedOptions", **options)
    if op == "SOFTMAX":
        return g.emit(op, [x], [x.shape], None, "SoftmaxOptions", beta=g.pick(1.0, 0.25))
    if op == "PRELU":
        return g.emit(op, [x, g.constant(g.array([g.pick(1, depth)]) / 4)], [x.shape], None)
    strides = g.shape(2, 2)
    sides = np.multiply(x.shape[1:3], strides).tolist()
    if op == "RESIZE_BILINEAR":
        options = {"table": "ResizeBilinearOptions", "half_pixel_centers": g.coin()}
        return g.emit(op, [x, g.ints(sides)], [[x.shape[0], *sides, depth]], None, **options)
    shape, weights = [x.shape[0], *sides, units], g.constant(g.array([units, *g.shape(2, 3), depth]) / 8)
    options = {"table": "TransposeConvOptions", "stride_h": strides[0], "stride_w": strides[1]}
    return g.emit(op, [g.ints(shape), weights, x], [shape], None, **options)

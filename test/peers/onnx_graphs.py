"""Seeded random ONNX graphs of the common operators, as exporters combine them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_import import run_onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

OPSET = 19
REFUSALS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.RuntimeException, errors.NotImplemented)


def as_model(nodes, inputs, outputs, constants):
    untyped = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "random", inputs, untyped, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


class RandomGraph:
    """Grows by steps that ONNX Runtime accepts for each of two feeds, which differ in their dynamic sizes."""

    def __init__(self, seed, is_dynamic, steps=8):
        self.rng = np.random.default_rng(seed)
        rank = self.pick(3, 4, 4, 4, 5)
        first = [self.pick(1, 1, 2), self.pick(1, 2, 4, 6), *(self.pick(1, 4, 6, 7, 9) for _ in range(rank - 2))]
        names = [f"d{i}" if is_dynamic and i != 1 and self.coin() else size for i, size in enumerate(first)]
        second = [size + self.pick(1, 2, 5) * isinstance(name, str) for size, name in zip(first, names, strict=True)]
        self.input = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, names)
        self.feeds = [{"x": self.noise(*shape)} for shape in (first, second)]
        self.values = {"x": [feed["x"] for feed in self.feeds]}
        self.nodes, self.constants, self.unread = [], [], ["x"]
        for _ in range(6 * steps):
            if len(self.values) <= steps:
                self.try_step(self.pick(*STEPS))
        self.model = as_model(self.nodes, [self.input], self.unread, self.constants)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def coin(self):
        return self.pick(False, True)

    def noise(self, *shape):
        return self.rng.standard_normal(shape).astype("f4")

    def each(self, count, *choices):
        return [self.pick(*choices) for _ in range(count)]

    def add(self, op, *inputs, outputs=1, **attributes):
        """An input is a name, or a value for a new constant."""
        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.constants.append(numpy_helper.from_array(np.asarray(given), f"c{len(self.constants)}"))
            names.append(given if isinstance(given, str) else self.constants[-1].name)
        results = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return self.pick(*results)

    def size(self, x, axis):
        return self.add("Gather", self.add("Shape", x), [axis])

    def try_step(self, step):
        x = self.pick(self.unread[-1], self.unread[-1], self.pick(*self.values))
        nodes, constants = len(self.nodes), len(self.constants)
        try:
            y = step(self, x, list(self.values[x][0].shape))
            model = as_model(self.nodes, [self.input], [y], self.constants)
            results = [run_onnxruntime(model, feed)[0] for feed in self.feeds]
        except (*REFUSALS, IndexError, ValueError):
            results = []
        is_tame = [0 < r.size < 20000 and 0 < r.ndim < 6 and np.abs(r).max() < 1e3 for r in results]
        if not results or not all(is_tame) or results[0].ndim != results[1].ndim:
            del self.nodes[nodes:], self.constants[constants:]
            return
        read = {name for node in self.nodes[nodes:] for name in node.input}
        self.values[y], self.unread = results, [name for name in self.unread if name not in read] + [y]


def window(g, count, pads_below_kernel=False):
    kernel = g.each(count, 1, 2, 3, 3, 4)
    attributes = {"kernel_shape": kernel, "strides": g.each(count, 1, 1, 2, 3)}
    if g.pick(0, 0, 0, 1):
        return attributes | {"auto_pad": g.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    pads = [min(g.pick(0, 1, 1, 2), size - 1 if pads_below_kernel else 2) for size in 2 * kernel]
    return attributes | {"pads": g.pick(pads, 2 * pads[:count]), "dilations": g.each(count, 1, 1, 1, 2)}


def conv(g, x, shape):
    groups, attributes = g.pick(1, 1, 2, shape[1]), window(g, len(shape) - 2)
    outputs = groups * g.pick(1, 2, 3)
    weights = g.noise(outputs, shape[1] // groups, *attributes["kernel_shape"]) / 3
    return g.add("Conv", x, weights, *g.pick([], [g.noise(outputs)]), group=groups, **attributes)


def conv_transpose(g, x, shape):
    groups, attributes = g.pick(1, 1, 1, shape[1]), window(g, len(shape) - 2, pads_below_kernel=True)
    weights = g.noise(shape[1], g.pick(1, 2), *attributes["kernel_shape"]) / 3
    if "pads" in attributes:
        attributes["output_padding"] = [g.pick(0, stride - 1) for stride in attributes["strides"]]
    return g.add("ConvTranspose", x, weights, g.noise(weights.shape[1] * groups), group=groups, **attributes)


def pool(g, x, shape):
    attributes = window(g, len(shape) - 2, pads_below_kernel=True)
    if "pads" in attributes:
        attributes["ceil_mode"] = g.pick(0, 0, 1)
    # ONNX Runtime gives a result for a window that is a little too large, where ONNX has none.
    dilations = attributes.get("dilations", [1] * 3)
    if any((k - 1) * d >= n for k, d, n in zip(attributes["kernel_shape"], dilations, shape[2:], strict=False)):
        raise ValueError
    if g.coin():
        return g.add("MaxPool", x, **attributes)
    return g.add("AveragePool", x, count_include_pad=g.pick(0, 1), **attributes)


def normalization(g, x, shape):
    scale, bias = g.noise(shape[1]), g.noise(shape[1])
    if g.coin():
        return g.add("BatchNormalization", x, scale, bias, g.noise(shape[1]), np.abs(g.noise(shape[1])) + 1)
    if g.coin():
        return g.add("InstanceNormalization", x, scale, bias, epsilon=0.1)
    return g.add("LayerNormalization", x, g.noise(shape[-1]), g.noise(shape[-1]), epsilon=0.1)


def activation(g, x, shape):
    op = g.pick(
        "Relu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu", "Erf", "Neg", "PRelu", "Clip"
    )
    more = {"PRelu": [g.noise(shape[1], *[1] * (len(shape) - 2))], "Clip": [np.float32(0), np.float32(g.pick(1, 6))]}
    return g.add(op, x, *more.get(op, []))


def arithmetic(g, x, shape):
    constant = g.noise(*[g.pick(1, size) for size in shape[g.rng.integers(len(shape) + 1) :]])
    other = g.pick(constant, g.pick(*g.values))
    return g.add(g.pick("Add", "Add", "Sub", "Mul", "Max"), *g.pick((x, other), (other, x)))


def reduction(g, x, shape):
    axes = g.rng.permutation(len(shape))[: g.pick(1, 2)] - g.pick(0, len(shape))
    op = g.pick("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2", "GlobalAveragePool", "Softmax")
    if op.startswith("Reduce"):
        return g.add(op, x, axes, keepdims=g.pick(0, 1))
    return g.add(op, x, **({"axis": int(axes[0])} if op == "Softmax" else {}))


def product(g, x, shape):
    if g.coin():
        return g.add("MatMul", x, g.noise(shape[-1], g.pick(1, 4, 5)) / 3)
    if g.coin():
        return g.add("Gemm", g.add("Flatten", x), g.noise(12, int(np.prod(shape[1:]))) / 9, g.noise(12), transB=1)
    swapped = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    return g.add("MatMul", *g.pick((x, g.add("Transpose", x, perm=swapped)), (g.noise(3, shape[-2]), x)))


def transpose(g, x, shape):
    return g.add("Transpose", x, perm=g.rng.permutation(len(shape)).tolist())


def reshape(g, x, shape):
    """Merges or splits an axis. The other sizes are stored, copied by a 0, or read from the tensor."""
    axis, merges = g.rng.integers(len(shape)), g.coin()
    before = [g.pick([shape[i]], [0], g.size(x, i), g.size(x, i)) for i in range(axis)]
    after = [g.pick([shape[i]], g.size(x, i), g.size(x, i)) for i in range(axis + 1 + merges, len(shape))]
    middle = (
        [g.pick([-1], g.add("Mul", g.size(x, axis), g.size(x, axis + 1)))]
        if merges
        else [g.pick([2, -1], [-1, 2], [3, -1])]
    )
    return g.add("Reshape", x, g.add("Concat", *before, *middle, *after, axis=0))


def unit_axis(g, x, shape):
    return g.add("Squeeze", x, [shape.index(1)]) if g.coin() else g.add("Unsqueeze", x, [g.pick(0, 1, 2, -1)])


def part(g, x, shape):
    axis = int(g.rng.integers(len(shape)))
    if g.pick(0, 0, 1):
        return g.add("Split", x, outputs=2, axis=axis, num_outputs=2)
    if g.pick(0, 0, 1):
        return g.add("Gather", x, g.pick(np.int64(0), np.int64(-1), [1, 0], [[-1, 0]]), axis=axis)
    half = g.add("Div", g.size(x, axis), [2])
    start, end = g.pick([0], [1], [-1], [-3], half), g.pick([2**62], [-(2**62)], [-1], [3], [0], half)
    return g.add("Slice", x, start, end, [axis], [g.pick(1, 1, 2, -1, -2)])


def growth(g, x, shape):
    op = g.pick("Concat", "Pad", "Pad", "Tile", "Expand")
    if op == "Concat":
        return g.add(op, x, g.pick(x, g.pick(*g.values)), axis=int(g.rng.integers(len(shape))))
    if op == "Pad":
        mode = g.pick("constant", "constant", "reflect", "edge", "wrap")
        pads = g.each(2 * len(shape), 0, 0, 0, 1, 2, -(mode == "constant"))
        return g.add(op, x, pads, np.float32(g.pick(0, 1.5)), mode=mode)
    return g.add(op, x, g.each(len(shape), 1, 1, 2) if op == "Tile" else g.add("Shape", g.pick(*g.values)))


def image(g, x, shape):
    if g.coin():
        return g.add(
            "Resize", x, "", np.float32([1, 1, *g.each(len(shape) - 2, 1, 2, 2)]), mode=g.pick("nearest", "linear")
        )
    return (
        g.add("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
        if g.coin()
        else g.add("SpaceToDepth", x, blocksize=2)
    )


STEPS = 2 * [conv, activation, arithmetic, transpose, reshape]
STEPS += [conv_transpose, pool, normalization, reduction, product, unit_axis, part, growth, image]

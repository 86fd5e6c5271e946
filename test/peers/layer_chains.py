"""Short random chains of image layers as ONNX models, for compilers that go wrong when they merge neighbours."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class LayerChain:
    """Each step takes the current image's [channels, height, width], and returns the next one's."""

    def __init__(self, seed):
        self.rng, self.nodes, self.constants, self.image = np.random.default_rng(seed), [], [], "x"
        self.shape = shape = [self.pick(1, 3, 4, 8, 24), self.pick(8, 13, 16), self.pick(8, 13, 16)]
        steps = [self.convolve, self.convolve, self.pool, self.pad, self.crop, self.resize, self.spread]
        steps += [self.elementwise, self.concatenate, self.transpose, self.reduce]
        for _ in range(self.pick(2, 3, 4)):
            shape = self.pick(*steps)(*shape)
        ports = [("x", [1, *self.shape]), (self.image, [1, *shape])]
        first, last = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)] for name, dims in ports)
        graph = helper.make_graph(self.nodes, "chain", first, last, self.constants)
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, op, *operands, **attributes):
        names = [self.image]
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(self.constants)}")
            if not isinstance(operand, str):
                array = np.array(operand)
                self.constants.append(
                    numpy_helper.from_array(array.astype("f4" if array.dtype.kind == "f" else "i8"), names[-1])
                )
        self.image = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [self.image], **attributes))

    def window(self, *sides):
        sizes = [min(self.pick(1, 2, 3, 3, 5), side) for side in sides]
        stride, pads = self.pick(1, 1, 2, 2, 3), [self.pick(0, (size - 1) // 2) for size in sizes]
        results = [(n + 2 * pad - size) // stride + 1 for n, pad, size in zip(sides, pads, sizes, strict=True)]
        return {"kernel_shape": sizes, "strides": [stride] * 2, "pads": pads * 2}, results

    def weights(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def convolve(self, channels, *sides):
        (window, sides), groups = self.window(*sides), self.pick(1, channels)
        outputs = channels if groups > 1 else self.pick(1, 4, 16)
        filters = self.weights(outputs, channels // groups, *window["kernel_shape"])
        self.add("Conv", filters, self.weights(outputs), group=groups, **window)
        return [outputs, *sides]

    def spread(self, channels, *sides):
        size, outputs = self.pick(2, 3, 4), self.pick(1, 4, 16)
        extra = {"pads": [(size - 1) // 2] * 4, "output_padding": [size % 2] * 2}
        self.add("ConvTranspose", self.weights(channels, outputs, size, size), strides=[2, 2], **extra)
        return [outputs, *(2 * side for side in sides)]

    def pool(self, channels, *sides):
        window, sides = self.window(*sides)
        if self.pick(True, False):
            self.add("MaxPool", **window)
        else:
            self.add("AveragePool", count_include_pad=self.pick(0, 1), **window)
        return [channels, *sides]

    def pad(self, *shape):
        mode = self.pick("constant", "constant", "reflect") if min(shape[1:]) > 2 else "constant"
        before, after = ([0, *(self.pick(0, 1, 2) for _ in range(2))] for _ in range(2))
        self.add("Pad", [0, *before, 0, *after], mode=mode)
        return [sum(parts) for parts in zip(before, shape, after, strict=True)]

    def crop(self, *shape):
        begins, step = [min(self.pick(0, 0, 1, 2), side - 1) for side in shape], self.pick(1, 1, 2)
        self.add("Slice", begins, shape, [1, 2, 3], [1, step, step])
        return [len(range(*bounds)) for bounds in zip(begins, shape, [1, step, step], strict=True)]

    def resize(self, channels, *sides):
        mode, corners = self.pick(("nearest", "asymmetric"), ("linear", "half_pixel"), ("linear", "align_corners"))
        options = {"mode": mode, "coordinate_transformation_mode": corners, "nearest_mode": "floor"}
        self.add("Resize", "", [1.0, 1.0, 2.0, 2.0], **options)
        return [channels, *(2 * side for side in sides)]

    def elementwise(self, channels, *sides):
        op = self.pick("Relu", "Sigmoid", "HardSwish", "Add", "Mul", "PRelu")
        self.add(op, *[self.rng.normal(size=(channels, 1, 1))] * (op in ("Add", "Mul", "PRelu")))
        return [channels, *sides]

    def concatenate(self, *shape):
        earlier, axis = self.image, self.pick(0, 0, 1, 2)
        self.add("Relu")
        self.add("Concat", earlier, axis=axis + 1)
        return [side * (1 + (i == axis)) for i, side in enumerate(shape)]

    def transpose(self, *shape):
        order = self.rng.permutation(3).tolist()
        self.add("Transpose", perm=[0, *(axis + 1 for axis in order)])
        return [shape[axis] for axis in order]

    def reduce(self, *shape):
        axes = self.pick([1], [2], [3], [2, 3])
        self.add(self.pick("ReduceMean", "ReduceMax"), axes=axes)
        return [1 if i + 1 in axes else side for i, side in enumerate(shape)]

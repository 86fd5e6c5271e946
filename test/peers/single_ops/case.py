"""What a generator fills in: a random model of one operator, and its inputs."""

import numpy as np
from tflite_files import Graph, Model

PACKED = {"int2": 2, "int4": 4}  # bits in a value


class Case:
    """`op` is the operator's name. `dtype`, `weights` and `result` are the parts of a type in `opfit operators`, such
    as "float32*int8" or "int8->float32"; parts that it lacks are None."""

    def __init__(self, op, typing, seed, stand_in_for=None):
        operands, _, result = typing.partition("->")
        dtype, _, weights = operands.partition("*")
        self.op, self.dtype, self.weights, self.result = op, dtype, weights or None, result or None
        self.rng = np.random.default_rng(seed)
        self.model = Model()
        self.graph: Graph = self.model.main
        self.inputs = []
        # As a share of an output's peak. Only floats have any.
        self.tolerance = 1e-5
        # For a type that LiteRT has no kernel for: a function from the inputs to the list of outputs, in NumPy.
        self.oracle = None
        self.stand_in_for = stand_in_for
        self.has_fixed_parameters = False

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def coin(self):
        return self.pick(False, True)

    def shape(self, rank, longest=5):
        return [self.between(1, longest) for _ in range(rank)]

    def quant(self, dtype=None):
        """A random (scale, zero point) for an 8- or 16-bit integer type, and None for any other."""
        dtype = dtype or self.dtype
        if self.stand_in_for or dtype not in ("int8", "uint8", "int16"):
            return None
        if dtype == "int16":
            return self.rng.uniform(1e-4, 1e-3), 0
        return self.rng.uniform(0.01, 0.1), self.between(np.iinfo(dtype).min, np.iinfo(dtype).max)

    def array(self, shape, dtype=None):
        """Floats in [-4, 4], 8- and 16-bit integers over their whole range, wider ones within 100 of zero."""
        dtype = np.dtype(dtype or self.dtype)
        if self.stand_in_for and dtype == self.dtype:
            return np.asarray(self.rng.integers(0, 2 if self.stand_in_for == "bool" else 100, shape), dtype)
        if dtype.kind == "c":
            return np.asarray(self.array(shape, "f4") + 1j * self.array(shape, "f4"), dtype)
        if dtype.kind == "f":
            return np.asarray(self.rng.uniform(-4, 4, shape), dtype)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if dtype.itemsize > 2:
            least, most = max(least, -100), 100
        return np.asarray(self.rng.integers(least, most + 1, shape), dtype)

    def input(self, array, quant=None):
        self.inputs.append(np.asarray(array))
        return self.graph.input(self.inputs[-1].dtype, self.inputs[-1].shape, quant)

    def constant(self, array, quant=None):
        return self.graph.constant(array, quant)

    def packed(self, dtype, shape, quant):
        size = -(-int(np.prod(shape)) * PACKED[dtype] // 8)
        return self.graph.tensor(dtype, shape, quant, self.array([size], "uint8").tobytes())

    def parameter(self, values, dtype="int32"):
        """Axes, sizes and the like: mostly a constant, and sometimes fed, so that shapes are found at run time."""
        return self.pick(self.constant, self.constant, self.constant if self.has_fixed_parameters else self.input)(
            np.asarray(values, dtype)
        )

    def output(self, dtype=None, quant=None, shape=()):
        """Both runtimes infer the shape."""
        return self.graph.output(dtype or self.result or self.dtype, shape, quant)

    def node(self, inputs, outputs, table=None, **fields):
        return self.graph.node(self.op, inputs, outputs, table, **fields)

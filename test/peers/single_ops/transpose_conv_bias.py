"""MediaPipe's transposed convolution. The reference is NumPy."""

import numpy as np

from single_ops import generates


@generates("Convolution2DTransposeBias")
def transpose_conv_bias(case):
    x = case.array([case.between(1, 2), *case.shape(2, 7), case.between(1, 4)])
    weights = case.array([case.between(1, 4), *case.shape(2, 5), x.shape[3]], "float16")
    bias = case.array(weights.shape[:1], "float16")
    strides, same = case.shape(2, 4), case.coin()

    def parameter(halves):
        if case.coin():
            return case.constant(halves.astype("float32"))
        widened = case.graph.tensor("float32", halves.shape)
        case.graph.node("DEQUANTIZE", [case.constant(halves)], [widened], version=3)
        return widened

    # The longer struct asks for a RELU, which has no effect.
    options = np.array([1 if same else 2, strides[1], strides[0], *case.pick([], [1, 0])], "<i4")
    case.node([case.input(x), parameter(weights), parameter(bias)], [case.output()], custom_options=options.tobytes())

    def oracle(x):
        lengths, sizes = np.array(x.shape[1:3]), np.array(weights.shape[1:3])
        spans = (lengths - 1) * strides + 1
        full = np.zeros([len(x), *(spans + sizes - 1), len(bias)]) + bias
        for i, j in np.ndindex(*sizes):
            full[:, i : i + spans[0] : strides[0], j : j + spans[1] : strides[1]] += x @ weights[:, i, j].T.astype("f8")
        cropped = np.maximum(sizes - 1 - (lengths - 1) % strides, 0) * same
        (top, left), (height, width) = cropped // 2, full.shape[1:3] - cropped
        return [full[:, top : top + height, left : left + width].astype("float32")]

    case.oracle = oracle

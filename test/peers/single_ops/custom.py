"""Custom operators that a stock LiteRT lacks. The reference is NumPy, written from each operator's definition."""

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType
from flatbuffers import flexbuffers

from single_ops import generates


def window_starts(length, size, stride, same):
    count = -(-length // stride) if same else (length - size) // stride + 1
    before = max(0, (count - 1) * stride + size - length) // 2 if same else 0
    return [i * stride - before for i in range(count)]


def pool_with_positions(x, sizes, strides, same):
    """The maxima, and the row and column of the first of each, in the image and in its window."""
    tops, lefts = (window_starts(x.shape[1 + i], sizes[i], strides[i], same) for i in range(2))
    shape = (x.shape[0], len(tops), len(lefts), x.shape[3])
    values, rows, columns = np.zeros(shape, x.dtype), np.zeros(shape, int), np.zeros(shape, int)
    for n, i, j, c in np.ndindex(shape):
        top, left = max(tops[i], 0), max(lefts[j], 0)
        cells = x[n, top : tops[i] + sizes[0], left : lefts[j] + sizes[1], c]
        row, column = np.unravel_index(cells.argmax(), cells.shape)
        values[n, i, j, c], rows[n, i, j, c], columns[n, i, j, c] = cells.max(), top + row, left + column
    return values, (rows, columns), (rows - np.reshape(tops, (-1, 1, 1)), columns - np.reshape(lefts, (-1, 1)))


def random_pooling(case):
    shape = [case.between(1, 3), case.between(3, 9), case.between(3, 9), case.between(1, 4)]
    x = case.array(shape)
    return x // 3 if case.coin() else x, case.shape(2, 3), case.shape(2, 4), case.coin()


def pool_struct(case, sizes, strides, same, activation):
    fields = [1 if same else 2, *strides[::-1], *sizes[::-1], activation]
    return np.array(fields + [-1] * case.pick(0, 2, 4), "<i4").tobytes()


@generates("MaxPoolingWithArgmax2D")
def max_pooling_with_argmax_2d(case):
    x, sizes, strides, same = random_pooling(case)
    x, activation = x * case.pick(1, 3), case.between(0, 3)
    options = pool_struct(case, sizes, strides, same, activation)
    case.node([case.input(x)], [case.output(), case.output()], custom_options=options)

    def oracle(x):
        values, _, (rows, columns) = pool_with_positions(x, sizes, strides, same)
        bounds = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)][activation]
        return [values.clip(*bounds), (rows * sizes[1] + columns + 0.1).astype("float32")]

    case.oracle = oracle


@generates("MaxUnpooling2D")
def max_unpooling_2d(case):
    x, sizes, strides, same = case.array(case.shape(4, 4)), case.shape(2, 3), case.shape(2, 4), case.coin()
    pooled, by_cell = np.array(x.shape[1:3]), case.weights == "float32"
    span = (pooled - 1) * strides + sizes
    image = pooled * sizes if by_cell else pooled * strides if same else span
    shape = (x.shape[0], *image, x.shape[3])
    indices = case.rng.integers(0, np.prod(sizes if by_cell else shape[1:]), x.shape) + case.pick(0, 0.1)
    options = pool_struct(case, sizes, strides, same, case.between(0, 3))
    case.node([case.input(x), case.input(indices.astype(case.weights))], [case.output()], custom_options=options)

    def oracle(x, indices):
        out = np.zeros(shape, x.dtype)
        for (n, i, j, c), index in np.ndenumerate(indices.astype(int)):
            if not by_cell:
                out[n].flat[index] = x[n, i, j, c]
                continue
            place = np.multiply((i, j), strides) - np.maximum(span - image, 0) // 2 + divmod(index, sizes[1])
            if (place >= 0).all() and (place < image).all():
                out[n, place[0], place[1], c] = x[n, i, j, c]
        return [out]

    case.oracle = oracle


@generates("MaxPoolWithArgmax")
def max_pool_with_argmax(case):
    x, sizes, strides, same = random_pooling(case)
    index_type, counts_batch, quant = case.pick("int32", "int64"), case.coin(), case.quant()
    options = {
        "T": getattr(TensorType, case.dtype.upper()),
        "Targmax": getattr(TensorType, index_type.upper()),
        "ksize": [1, *sizes, 1],
        "strides": [1, *strides, 1],
        "padding": "SAME" if same else "VALID",
        "include_batch_in_index": counts_batch,
    }
    outputs = [case.output(quant=quant), case.output(index_type)]
    case.node([case.input(x, quant)], outputs, custom_options=flexbuffers.Dumps(options))

    def oracle(x):
        values, (rows, columns), _ = pool_with_positions(x, sizes, strides, same)
        images, _, _, channels = np.indices(values.shape)
        return [
            values,
            np.ravel_multi_index((images * counts_batch, rows, columns, channels), x.shape).astype(index_type),
        ]

    case.oracle = oracle

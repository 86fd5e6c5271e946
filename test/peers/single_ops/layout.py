"""Operators that move or make elements without computing on them."""

import itertools

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from single_ops import generates
from single_ops.case import PACKED


def any_shape(case, least=1, most=5):
    return case.shape(case.between(least, most))


def any_axis(case, rank):
    return case.between(-rank, rank - 1)


def index_type(case):
    return case.pick("int32", "int64")


def move(case, shape, parameters=(), table=None, outputs=1, **fields):
    """A node whose first input is the data, and whose outputs are quantised like it."""
    quant = case.quant()
    data = case.input(case.array(shape), quant)
    case.node([data, *parameters], [case.output(quant=quant) for _ in range(outputs)], table, **fields)


@generates("CONCATENATION", moves=True)
def concatenation(case):
    shape, quant = any_shape(case), case.quant()
    axis, inputs = any_axis(case, len(shape)), []
    for i in range(case.between(1, 4)):
        shape[axis] = case.between(0 if i else 1, 4)
        rescaled = case.coin() and case.dtype == "uint8"
        inputs.append(case.input(case.array(shape), case.quant() if rescaled else quant))
    case.node(inputs, [case.output(quant=quant)], "ConcatenationOptions", axis=axis)


@generates("PACK", moves=True)
def pack(case):
    shape, quant, count = any_shape(case, 0, 4), case.quant(), case.between(1, 4)
    inputs = [case.input(case.array(shape), quant) for _ in range(count)]
    axis = any_axis(case, len(shape) + 1)
    case.node(inputs, [case.output(quant=quant)], "PackOptions", values_count=count, axis=axis)


@generates("SPLIT", moves=True)
def split(case):
    shape, quant, count = any_shape(case, 1, 4), case.quant(), case.between(1, 4)
    axis = any_axis(case, len(shape))
    shape[axis] *= count
    inputs = [case.parameter(axis), case.input(case.array(shape), quant)]
    case.node(inputs, [case.output(quant=quant) for _ in range(count)], "SplitOptions", num_splits=count)


@generates("SPLIT_V", moves=True)
def split_v(case):
    shape, sizes = any_shape(case, 1, 4), any_shape(case)
    axis = any_axis(case, len(shape))
    shape[axis] = sum(sizes)
    if case.coin():
        sizes[any_axis(case, len(sizes))] = -1
    parameters = [case.parameter(sizes, index_type(case)), case.parameter(axis)]
    move(case, shape, parameters, "SplitVOptions", len(sizes), num_splits=len(sizes))


@generates("UNPACK", moves=True)
def unpack(case):
    shape = any_shape(case)
    axis = any_axis(case, len(shape))
    move(case, shape, [], "UnpackOptions", shape[axis], num=shape[axis], axis=axis)


@generates("SLICE", moves=True)
def slice_(case):
    shape, dtype = any_shape(case), index_type(case)
    begin = [case.between(0, length - 1) for length in shape]
    sizes = [case.pick(-1, case.between(1, length - first)) for length, first in zip(shape, begin, strict=True)]
    move(case, shape, [case.parameter(begin, dtype), case.parameter(sizes, dtype)])


def slice_entry(case, length, offset):
    """A (begin, end, stride) that selects something."""
    stride = case.pick(1, 1, 2, 3, -1, -2)
    low = case.between(0, length - 1)
    high = case.between(low, length - 1)
    if offset:
        return low, high + 1 - low, abs(stride)
    begin, end = (low, high + 1) if stride > 0 else (high, low - 1)
    end = -99 if end < 0 else 99 if end == length else case.pick(end, end - length)
    return case.pick(begin, begin - length), end, stride


@generates("STRIDED_SLICE", moves=True)
def strided_slice(case):
    offset = case.between(0, 5) == 0
    kinds = [
        "range" if offset else case.pick("range", "range", "shrink_axis", "new_axis") for _ in any_shape(case, 1, 4)
    ]
    has_ellipsis = not offset and case.coin()
    if has_ellipsis:
        kinds[any_axis(case, len(kinds))] = "ellipsis"
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    shape, entries = [], []
    for i, kind in enumerate(kinds):
        shape += case.shape({"new_axis": 0, "ellipsis": case.between(1, 2)}.get(kind, 1))
        if kind == "range":
            entries.append(slice_entry(case, shape[-1], offset))
            for bound in () if offset else ("begin", "end"):
                masks[bound] |= case.pick(0, 0, 1) << i
        else:
            entries.append((any_axis(case, shape[-1]) if kind == "shrink_axis" else 0, 0, 1))
            masks[kind] |= 1 << i
    shape += [] if has_ellipsis or offset else any_shape(case, 0 if shape else 1, 1)
    fields = {f"{name}_mask": mask for name, mask in masks.items()}
    begin, end, strides = np.array(entries, "int32").T
    end = case.constant(end) if offset else case.parameter(end)  # LiteRT crashes on an offset that is fed
    parameters = [case.parameter(begin), end, case.parameter(strides)]
    move(case, shape, parameters, "StridedSliceOptions", offset=offset, **fields)


@generates("REVERSE_V2", moves=True)
def reverse(case):
    shape = any_shape(case)
    first = case.between(0, len(shape) - 1)
    axes = np.arange(first, case.between(first + 1, len(shape)))  # LiteRT takes only neighbours
    move(case, shape, [case.parameter(axes - case.pick(0, len(shape)))])


@generates("DYNAMIC_UPDATE_SLICE", moves=True)
def dynamic_update_slice(case):
    shape, quant = any_shape(case), case.quant()
    update = case.array([case.between(1, length) for length in shape])
    start = case.parameter([case.between(-2, length + 1) for length in shape], index_type(case))
    case.node([case.input(case.array(shape), quant), case.input(update, quant), start], [case.output(quant=quant)])


@generates("TRANSPOSE", moves=True)
def transpose(case):
    shape = case.pick(any_shape(case, 1, 6), case.shape(2, 90), case.shape(3, 40))
    move(case, shape, [case.parameter(case.rng.permutation(len(shape)))])


@generates("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", moves=True)
def depth_move(case):
    block = case.between(1, 3)
    if case.op == "SPACE_TO_DEPTH":
        factors, table = [1, block, block, 1], "SpaceToDepthOptions"
    else:
        factors, table = [1, 1, 1, block * block], "DepthToSpaceOptions"
    move(case, np.multiply(case.shape(4), factors), [], table, block_size=block)


@generates("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", moves=True)
def batch_move(case):
    block = case.shape(case.between(1, 2), 3)
    shape, margins = case.shape(len(block) + 2), []
    for axis, size in enumerate(block, 1):
        length = shape[axis] * size
        before = case.pick(0, case.between(0, length - 1))
        margins.append([before, case.pick(0, case.between(0, length - 1 - before))])
        if case.op == "SPACE_TO_BATCH_ND":
            shape[axis] = length - sum(margins[-1])
        else:
            shape[0] *= size
    move(case, shape, [case.parameter(block), case.parameter(margins)])


@generates("PAD", "PADV2", moves=True)
def pad(case):
    shape, quant = any_shape(case), case.quant()
    margins = [[case.pick(0, 0, 1, 3), case.pick(0, 0, 1, 2)] for _ in shape]
    inputs = [case.input(case.array(shape), quant), case.parameter(margins, index_type(case))]
    if case.op == "PADV2":
        inputs.append(case.pick(case.input, case.constant)(case.array([]), quant))
    case.node(inputs, [case.output(quant=quant)])


@generates("MIRROR_PAD", moves=True)
def mirror_pad(case):
    shape, symmetric = any_shape(case, 1, 4), case.between(0, 1)
    margins = [[case.between(0, length - 1 + symmetric) for _ in range(2)] for length in shape]
    move(case, shape, [case.parameter(margins, index_type(case))], "MirrorPadOptions", mode=symmetric)


@generates("TILE", moves=True)
def tile(case):
    shape = any_shape(case, 1, 4)
    move(case, shape, [case.parameter(case.shape(len(shape), 3), index_type(case))])


def narrowed(case, shape):
    """A shape that broadcasts to the given one."""
    return [case.pick(1, length) for length in shape[case.between(0, len(shape) - 1) :]]


@generates("BROADCAST_TO", moves=True)
def broadcast_to(case):
    shape = any_shape(case)
    move(case, narrowed(case, shape), [case.parameter(shape, index_type(case))], version=2)


@generates("BROADCAST_ARGS")
def broadcast_args(case):
    shape = any_shape(case)
    case.node([case.input(np.array(narrowed(case, shape), case.dtype)) for _ in range(2)], [case.output()])


@generates("RESHAPE", moves=True)
def reshape(case):
    shape = any_shape(case)
    target = case.rng.permutation(shape)
    if case.coin():
        target[any_axis(case, len(shape))] = -1
    if case.coin():
        move(case, shape, [case.parameter(target)])
    else:
        move(case, shape, [], "ReshapeOptions", new_shape=target.tolist())


@generates("SQUEEZE", moves=True)
def squeeze(case):
    shape = case.shape(case.between(1, 5), 2)
    axes = [case.pick(axis, axis - len(shape)) for axis, length in enumerate(shape) if length == 1 and case.coin()]
    move(case, shape, [], "SqueezeOptions", squeeze_dims=axes)


@generates("EXPAND_DIMS", moves=True)
def expand_dims(case):
    shape = any_shape(case, 0, 4)
    move(case, shape, [case.parameter(any_axis(case, len(shape) + 1))])


@generates("BITCAST")
def bitcast(case):
    result, shape = case.pick("uint8", "int16", "int32", "uint32", "int64"), any_shape(case, 1, 3)
    parts = np.dtype(result).itemsize // np.dtype(case.dtype).itemsize
    case.node([case.input(case.array(shape + [parts] * (parts > 1)))], [case.output(result)])


@generates("FILL", moves=True)
def fill(case):
    quant = case.quant()
    shape = case.parameter(any_shape(case), index_type(case))
    case.node([shape, case.input(case.array([]), quant)], [case.output(quant=quant)])


@generates("ZEROS_LIKE", moves=True)
def zeros_like(case):
    move(case, any_shape(case, 0))


@generates("ONE_HOT", moves=True)
def one_hot(case):
    shape, depth = any_shape(case, 0, 3), case.between(1, 6)
    indices = case.input(np.asarray(case.rng.integers(-1, depth + 1, shape), index_type(case)))
    inputs = [indices, case.parameter(depth), case.input(case.array([])), case.constant(case.array([]))]
    case.node(inputs, [case.output()], "OneHotOptions", axis=case.between(-1, len(shape)))


@generates("SHAPE")
def shape_of(case):
    result = index_type(case)
    out_type = getattr(schema.TensorType, result.upper())
    case.node([case.input(case.array(any_shape(case)))], [case.output(result)], "ShapeOptions", out_type=out_type)


@generates("RANK")
def rank_of(case):
    case.node([case.input(case.array(any_shape(case, 0)))], [case.output("int32")])


@generates("RANGE")
def range_(case):
    start, delta = case.rng.uniform(-9, 9), case.rng.uniform(1, 4) * case.pick(1, -1)
    bounds = (start, start + delta * case.rng.uniform(2, 20), delta)
    case.node([case.parameter(bound, case.dtype) for bound in bounds], [case.output()])


@generates("GATHER", moves=True)
def gather(case):
    shape = any_shape(case, 1, 4)
    axis = any_axis(case, len(shape))
    batch = case.between(0, axis % len(shape))
    indices = case.rng.integers(0, shape[axis], shape[:batch] + any_shape(case, 0, 2))
    indices = case.parameter(indices, case.pick("int16", "int32", "int64"))
    move(case, shape, [indices], "GatherOptions", axis=axis, batch_dims=batch)


def places_in(case, shape):
    """Indices whose last axis addresses the first axes of `shape`."""
    depth = case.between(1, len(shape))
    return case.rng.integers(0, shape[:depth], [*any_shape(case, 1, 2), depth])


@generates("GATHER_ND", moves=True)
def gather_nd(case):
    shape = any_shape(case, 1, 4)
    move(case, shape, [case.parameter(places_in(case, shape), case.pick("int16", "int32", "int64"))])


@generates("SCATTER_ND")
def scatter_nd(case):
    shape = any_shape(case, 1, 4)
    places = places_in(case, shape)
    updates = case.array([*places.shape[:-1], *shape[places.shape[-1] :]])
    case.node([case.parameter(places), case.input(updates), case.parameter(shape)], [case.output()])


@generates("EMBEDDING_LOOKUP")
def embedding_lookup(case):
    shape, quant = any_shape(case, 2, 3), case.quant()
    rows = case.input(case.rng.integers(0, shape[0], case.shape(1), "int32"))
    dequantises = case.result != case.dtype
    if dequantises:
        quant = case.rng.uniform(0.01, 0.1, case.pick(1, shape[0])), 0
    if case.dtype in PACKED:  # LiteRT starts each row at a whole byte
        table = case.packed(case.dtype, [*shape[:-1], 4 * shape[-1]], quant)
    else:
        table = case.constant(case.array(shape), quant)
    case.node([rows, table], [case.output(quant=None if dequantises else quant)])


@generates("WHERE")
def where(case):
    shape = any_shape(case, 1, 4)
    values = case.array(shape) * (case.rng.random(shape) < case.rng.random())
    case.node([case.input(values)], [case.output("int64")])


def sparse_level(length, kept, is_compressed):
    """A level's description, given which children each of its nodes keeps."""
    level = schema.DimensionMetadataT()
    level.denseSize = length
    if is_compressed:
        level.format = schema.DimensionType.SPARSE_CSR
        level.arraySegmentsType = level.arrayIndicesType = schema.SparseIndexVector.Int32Vector
        level.arraySegments, level.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
        level.arraySegments.values = [0, *itertools.accumulate(map(len, kept))]
        level.arrayIndices.values = list(itertools.chain(*kept))
    return level


@generates("DENSIFY")
def densify(case):
    lengths = any_shape(case, 1, 4)
    rank = len(lengths)
    sparsity = schema.SparsityParametersT()
    sparsity.blockMap = [axis for axis in range(rank) if case.coin()]
    # LiteRT finds the sizes of blocks only if the levels are in their natural order.
    order = list(range(rank)) if sparsity.blockMap else case.rng.permutation(rank).tolist()
    shape = list(lengths)
    for axis in sparsity.blockMap:
        order.append(len(lengths))
        lengths.append(case.between(1, 3))
        shape[axis] *= lengths[-1]
    sparsity.traversalOrder, sparsity.dimMetadata, nodes = order, [], 1
    for axis in order:
        length, is_compressed = lengths[axis], axis < rank and case.coin()
        counts = [case.between(0 if node else 1, length) if is_compressed else length for node in range(nodes)]
        kept = [sorted(case.rng.permutation(length)[:count].tolist()) for count in counts]
        sparsity.dimMetadata.append(sparse_level(length, kept, is_compressed))
        nodes = sum(counts)
    sparse = case.graph.tensor(case.dtype, shape, data=case.array([nodes]).tobytes())
    case.graph.flat.tensors[sparse].sparsity = sparsity
    case.node([sparse], [case.output()])

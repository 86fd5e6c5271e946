"""TensorFlow's operators, as plain custom operators and as Flex ones. The reference is NumPy."""

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType
from flatbuffers import flexbuffers

from single_ops import generates


def nested_field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def attribute_value(value):
    if isinstance(value, list):
        return nested_field(1, nested_field(3, bytes(value)))
    if isinstance(value, str):
        return nested_field(2, value.encode())
    if isinstance(value, float):
        return bytes([4 << 3 | 5]) + np.float32(value).tobytes()
    return bytes([(5 if isinstance(value, bool) else 3) << 3, value])


def add_node(case, inputs, outputs, op=None, **attributes):
    """Each byte of a number among the attributes must be below 128, since the NodeDef is stored as text."""
    op = op or case.op
    if case.dtype != "any" and case.coin():
        options = flexbuffers.Dumps({"T": getattr(TensorType, case.dtype.upper()), **attributes})
        case.graph.node(op, inputs, outputs, custom_options=options)
        return
    node_def = nested_field(2, op.encode())
    for name, value in attributes.items():
        node_def += nested_field(5, nested_field(1, name.encode()) + nested_field(2, attribute_value(value)))
    case.graph.node("Flex" + op, inputs, outputs, custom_options=flexbuffers.Dumps([op, node_def.decode("ascii")]))


def broadcasting_shapes(case, highest_rank):
    shape = case.shape(case.between(0, highest_rank), 3)
    return [[case.pick(size, size, 1) for size in shape[case.pick(0, case.between(0, len(shape))) :]] for _ in range(2)]


@generates("AddV2")
def add_v2(case):
    add_node(case, [case.input(case.array(shape)) for shape in broadcasting_shapes(case, 8)], [case.output()])
    case.oracle = lambda a, b: [np.asarray(a + b)]


@generates("MatMul", "BatchMatMulV2")
def matrix_product(case):
    is_batched = case.op == "BatchMatMulV2"
    left_batch, right_batch = broadcasting_shapes(case, 3 if is_batched else 0)
    rows, depth, columns = case.shape(3, 9)
    left, right = case.array([*left_batch, rows, depth]), case.array([*right_batch, depth, columns])
    flips = case.coin(), case.coin()
    a, b = (x.swapaxes(-1, -2).copy() if flip else x for x, flip in zip((left, right), flips, strict=True))
    names = ("adj_x", "adj_y") if is_batched else ("transpose_a", "transpose_b")
    inputs = [case.input(a), case.pick(case.input, case.constant)(b)]
    add_node(case, inputs, [case.output()], **dict(zip(names, flips, strict=True)))
    case.oracle = lambda *_: [left @ right]


@generates("SplitV")
def split_v(case):
    shape = case.shape(case.between(1, 6), 3)
    axis, sizes = case.between(-len(shape), len(shape) - 1), case.shape(case.between(1, 4), 3)
    shape[axis], cuts = sum(sizes), np.cumsum(sizes)[:-1]
    if case.coin():
        sizes[case.between(0, len(sizes) - 1)] = -1
    inputs = [case.input(case.array(shape)), case.parameter(sizes, case.pick("int32", "int64")), case.parameter(axis)]
    add_node(case, inputs, [case.output() for _ in sizes], num_split=len(sizes))
    case.oracle = lambda x, *_: np.split(x, cuts, axis)

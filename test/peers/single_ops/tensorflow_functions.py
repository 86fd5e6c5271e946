"""TensorFlow's functions and lists, which TFLite lacks. The reference is NumPy."""

from math import erf, erfc

import numpy as np

from single_ops import generates
from single_ops.tensorflow import add_node

ANYWHERE, UNIT = (-4, 4), (-0.99, 0.99)
FUNCTIONS = {
    "Acos": (np.arccos, UNIT),
    "Acosh": (np.arccosh, (1, 9)),
    "Asin": (np.arcsin, UNIT),
    "Asinh": (np.arcsinh, ANYWHERE),
    "Atan": (np.arctan, ANYWHERE),
    "Atanh": (np.arctanh, UNIT),
    "Cosh": (np.cosh, ANYWHERE),
    "Erf": (np.vectorize(erf), ANYWHERE),
    "Erfc": (np.vectorize(erfc), ANYWHERE),
    "Expm1": (np.expm1, ANYWHERE),
    "Log1p": (np.log1p, (-0.99, 9)),
    "Reciprocal": (np.reciprocal, ANYWHERE),
    "Selu": (lambda x: 1.05070098 * np.where(x > 0, x, 1.67326324 * np.expm1(x)), ANYWHERE),
    "Sinh": (np.sinh, ANYWHERE),
    "Softplus": (lambda x: np.logaddexp(x, 0), ANYWHERE),
    "Softsign": (lambda x: x / (1 + abs(x)), ANYWHERE),
    "Tan": (np.tan, (-1.5, 1.5)),
}


@generates(*FUNCTIONS)
def function(case):
    exact, domain = FUNCTIONS[case.op]
    add_node(case, [case.input(case.rng.uniform(*domain, [*case.shape(2), 20]).astype("f4"))], [case.output()])
    case.oracle = lambda x: [exact(x.astype("f8")).astype("f4")]


@generates("Cumprod")
def cumulative_product(case):
    shape, exclusive, reverse = case.shape(case.between(1, 6), 5), case.coin(), case.coin()
    axis = case.between(-len(shape), len(shape) - 1)
    inputs = [case.input(case.array(shape)), case.constant(np.int32(axis))]
    add_node(case, inputs, [case.output()], exclusive=exclusive, reverse=reverse)

    def oracle(x):
        rows = np.moveaxis(x, axis, -1)[..., :: -1 if reverse else 1]
        if exclusive:
            rows = np.concatenate([np.ones_like(rows[..., :1]), rows[..., :-1]], -1)
        return [np.moveaxis(np.cumprod(rows, -1)[..., :: -1 if reverse else 1], -1, axis)]

    case.oracle = oracle


@generates(
    *("TensorList" + name for name in ("Reserve", "FromTensor", "SetItem", "GetItem", "Gather", "Stack", "Length"))
)
def tensor_list(case):
    """Makes a list, sets an element, and reads the list in every way."""
    count, shape = case.between(1, 4), case.shape(case.between(1, 3))
    start, item = case.array([count, *shape], "float32"), case.array(shape, "float32")
    place, picks = case.between(0, count - 1), case.rng.integers(0, count, 3, "int32")
    element, before, after = case.constant(np.int32(shape)), case.graph.tensor("variant"), case.graph.tensor("variant")
    if case.op == "TensorListReserve":
        start[...] = 0
        add_node(case, [element, case.constant(np.int32(count))], [before], "TensorListReserve")
    else:
        add_node(case, [case.input(start.copy()), element], [before], "TensorListFromTensor")
    add_node(case, [before, case.input(np.int32(place)), case.input(item)], [after], "TensorListSetItem")
    start[place] = item
    expected = [start, start[picks[0]], start[picks], np.asarray(count, "int32")]
    operands = [element], [case.constant(picks[0]), element], [case.input(picks), element], []
    for name, more, result in zip(("Stack", "GetItem", "Gather", "Length"), operands, expected, strict=True):
        add_node(case, [after, *more], [case.output(result.dtype, shape=result.shape)], "TensorList" + name)
    case.oracle = lambda *_: expected

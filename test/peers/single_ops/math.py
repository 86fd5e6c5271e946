"""Arithmetic, comparisons, logic and reductions."""

import numpy as np

from single_ops import generates

NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)
# Enough elements to show a multiplier whose last bits are wrong.
MANY = 50_000


def options_of(case):
    return case.op.title().replace("_", "") + "Options"


def broadcasting_shapes(case, count=2, highest_rank=5):
    shape = case.shape(case.between(0, highest_rank))

    def part():
        return [case.pick(size, size, 1) for size in shape[case.pick(0, case.between(0, len(shape))) :]]

    return [case.pick(shape, part(), part()) for _ in range(count)]


def without(array, value):
    return np.where(array == value, np.asarray(value ^ 1, array.dtype), array)


def binary(case, arrays, quants=(None, None, None), result=None, table=None, **fields):
    inputs = [case.input(arrays[0], quants[0]), case.pick(case.input, case.constant)(arrays[1], quants[1])]
    case.node(inputs, [case.output(result, quants[2])], table, **fields)


def operands(case, highest_rank=5):
    if case.between(0, 3) == 0:
        return [case.array([MANY]), case.array([MANY])]
    return [case.array(shape) for shape in broadcasting_shapes(case, 2, highest_rank)]


def activation(case):
    return case.pick(NONE, NONE, RELU, RELU_N1_TO_1, RELU6)


@generates("ADD", "SUB")
def add(case):
    arrays, quants = operands(case), [case.quant() for _ in range(3)]
    form = case.pick("general", "shifts", "plain") if case.dtype == "int16" else "general"
    if form == "shifts":
        arrays[1] = case.array(arrays[0].shape)
        same, finer = (2.0**-12, 0), (2.0 ** -case.between(12, 16), 0)
        quants = case.pick([same, finer, same], [finer, same, same])
    elif form == "plain" and case.op == "ADD":
        quants = [None] * 3
    fields = {"fused_activation_function": activation(case), "pot_scale_int16": form == "shifts" or case.coin()}
    binary(case, arrays, quants, table=options_of(case), **fields)


@generates("MUL")
def mul(case):
    quants = [None] * 3 if case.dtype == "int16" and case.coin() else [case.quant() for _ in range(3)]
    if quants[2] and case.coin():
        quants[2] = (quants[2][0] * 10, quants[2][1])
    fused = NONE if case.dtype == "uint32" else activation(case)
    binary(case, operands(case), quants, table="MulOptions", fused_activation_function=fused)


@generates("DIV")
def div(case):
    (a, b), quants = operands(case), [case.quant() for _ in range(3)]
    if case.dtype != "float32":
        b = without(b, quants[1][1] if quants[1] else 0)
    if quants[0]:
        # LiteRT shifts by more than 31 bits where a quotient is far below one step.
        a = without(a, quants[0][1])
        quants[2] = (quants[0][0] / quants[1][0] / (np.iinfo(a.dtype).max * case.rng.uniform(1.1, 2)), quants[2][1])
        a = np.clip(a, quants[0][1] - 40, quants[0][1] + 40).astype(a.dtype) if a.itemsize == 1 else a
    binary(case, [a, b], quants, table="DivOptions", fused_activation_function=activation(case))


@generates("SQUARED_DIFFERENCE")
def squared_difference(case):
    quants = [case.quant() for _ in range(3)]
    if quants[2]:
        quants[2] = (quants[2][0] * 10, quants[2][1])
    binary(case, operands(case, 4), quants)


@generates("PRELU")
def prelu(case):
    shape = [MANY] if case.between(0, 3) == 0 else case.shape(case.between(1, 4))
    alpha = case.array([case.pick(size, 1) for size in shape[case.between(0, len(shape)) :]], case.weights)
    quant = case.quant(case.weights)
    binary(case, [case.array(shape), alpha], [case.quant(), quant and (quant[0] / 8, quant[1]), case.quant()])


@generates("MAXIMUM", "MINIMUM")
def extreme(case):
    binary(case, operands(case), [case.quant()] * 3)


@generates("FLOOR_DIV", "FLOOR_MOD")
def floor_division(case):
    a, b = operands(case, 4)
    if case.dtype != "float32":
        b = without(b // case.pick(1, 16), 0)
        # LiteRT wraps the least value over -1 in short tensors, and saturates it in long ones.
        a = without(a, np.iinfo(a.dtype).min) if case.op == "FLOOR_DIV" else a
    if (case.op, case.dtype) == ("FLOOR_DIV", "int64"):
        case.oracle = lambda *_: [a // b]
    binary(case, [a, b])


@generates("POW")
def power(case):
    a, b = operands(case, 4)
    binary(case, [np.abs(a) + np.float32(0.1), b] if case.dtype == "float32" else [a % 19 - 9, b % 9])


@generates("ATAN2")
def arctangent(case):
    shape = case.shape(case.between(0, 4))
    binary(case, [case.array(shape), case.array(shape)])


@generates("BITWISE_XOR", "RIGHT_SHIFT", "LOGICAL_AND", "LOGICAL_OR")
def bits(case):
    a, b = operands(case, 4)
    binary(case, [a, b % 40 if case.op == "RIGHT_SHIFT" and case.coin() else b])


@generates("LOGICAL_NOT")
def logical_not(case):
    case.node([case.input(case.array(case.shape(case.between(0, 5))))], [case.output()])


@generates("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def comparison(case):
    arrays, quant = operands(case, 4), case.quant()
    if case.dtype != "bool" and case.coin():
        arrays = [np.asarray(np.floor(array) % 3, case.dtype) for array in arrays]
    if case.dtype == "float32":
        arrays[0].flat[0] = np.nan
    binary(case, arrays, [quant, case.pick(quant, case.quant()), None], "bool")


@generates("SELECT", "SELECT_V2", moves=True)
def select(case):
    shapes = broadcasting_shapes(case, 3)
    if case.op == "SELECT":
        shapes = [case.pick(shapes[0], shapes[0][:1], []), shapes[0], shapes[0]]
    quant = case.quant()
    condition = case.input(np.asarray(case.rng.integers(0, 2, shapes[0]), bool))
    choices = [case.input(case.array(shape), quant) for shape in shapes[1:]]
    # LiteRT keeps the declared shape of an output with one element.
    shape = shapes[1] if case.op == "SELECT" else np.broadcast_shapes(*shapes)
    case.node([condition, *choices], [case.output(quant=quant, shape=shape)])


def random_axes(case, rank):
    return [case.between(-rank, rank - 1) for _ in range(case.between(0, rank + 1))]


@generates("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def reduction(case):
    shape = case.shape(case.between(1, 5))
    if case.between(0, 3) == 0:
        shape = [MANY // 10, case.between(1, 50)]
    if case.between(0, 9) == 0 and case.op != "MEAN":
        shape[case.between(0, len(shape) - 1)] = 0
    quant = case.quant()
    out_quant = case.pick(quant, case.quant()) if case.op in ("MEAN", "SUM") else quant
    inputs = [case.input(case.array(shape), quant), case.parameter(random_axes(case, len(shape)))]
    case.node(inputs, [case.output(quant=out_quant)], "ReducerOptions", keep_dims=case.coin())


@generates("REDUCE_PROD")
def product(case):
    shape = case.shape(case.between(1, 3), 3)
    axes, values, quant, out_quant = random_axes(case, len(shape)), case.array(shape), case.quant(), case.quant()
    if quant:
        # Factors of at most 1, so that the running product fits LiteRT's 32 bits.
        steps = 2.0 ** (8 * values.itemsize)
        quant, out_quant = (1 / steps, quant[1]), (case.rng.uniform(0.1, 1) / steps, out_quant[1])
    inputs = [case.input(values, quant), case.parameter(axes)]
    case.node(inputs, [case.output(quant=out_quant)], "ReducerOptions", keep_dims=case.coin())


def array_and_axis(case):
    rank = case.between(1, 5)
    return case.array(case.shape(rank)), case.between(-rank, rank - 1)


@generates("ARG_MAX", "ARG_MIN")
def arg_extreme(case):
    values, axis = array_and_axis(case)
    if case.dtype != "bool" and case.coin():
        values = np.floor(values).astype(case.dtype) % 3
    result, code = case.pick(("int32", 2), ("int64", 4))
    inputs = [case.input(values, case.quant()), case.parameter([axis], case.pick("int32", "int64"))]
    case.node(inputs, [case.output(result)], options_of(case), output_type=code)


@generates("CUMSUM")
def cumsum(case):
    values, axis = array_and_axis(case)
    inputs = [case.input(values), case.parameter(axis)]
    case.node(inputs, [case.output()], "CumsumOptions", exclusive=case.coin(), reverse=case.coin())


@generates("ADD_N")
def add_n(case):
    shape = case.shape(case.between(0, 5))
    case.node([case.input(case.array(shape)) for _ in range(case.between(2, 5))], [case.output()])


@generates("SEGMENT_SUM")
def segment_sum(case):
    shape = case.shape(case.between(1, 4))
    segments = np.cumsum([0, *case.rng.integers(0, 2, shape[0] - 1)])
    case.node([case.input(case.array(shape)), case.parameter(segments)], [case.output()])


@generates("TOPK_V2")
def top_k(case):
    shape, quant = [*case.shape(case.between(0, 3)), case.between(1, 40)], case.quant()
    values = case.array(shape)
    if case.coin():
        values = np.floor(values).astype(case.dtype) % 3
    inputs = [case.input(values, quant), case.parameter(case.between(1, shape[-1]), case.pick("int32", "int16"))]
    case.node(inputs, [case.output(quant=quant), case.output(case.pick("int32", "int16"))])


@generates("NON_MAX_SUPPRESSION_V4")
def non_max_suppression(case):
    count = case.between(1, 40)
    # LiteRT's order among equal scores is that of its heap, which the kernel follows and an unrolled form cannot.
    can_unroll = case.has_fixed_parameters or case.pick(True, False)
    boxes = case.rng.integers(0, 6, (count, 4)).astype("f4")
    scores = (case.rng.permutation(count) * 6 / count if can_unroll else case.rng.integers(0, 6, count)).astype("f4")
    thresholds = [case.constant(np.array(value, "f4")) for value in (case.pick(0.25, 0.5), case.pick(-1, 2))]
    limit = np.array(case.between(1, 50), "int32")
    inputs = [case.input(boxes), case.input(scores), (case.constant if can_unroll else case.input)(limit), *thresholds]
    case.node(inputs, [case.output("int32"), case.output("int32")])


@generates("CAST")
def cast(case):
    integers = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
    result = case.pick("float32", "float32", "float16", "float64", "bool", *integers)
    values = case.array(case.shape(case.between(0, 4)))
    if values.dtype.kind == "f" and result.startswith("u"):
        values = np.abs(values)  # C++ leaves a float out of range open
    if result == "float16" and case.dtype == "uint16":
        values = values // 2
    case.node([case.input(values)], [case.output(result)])


@generates("UNSORTED_SEGMENT_MAX")
def unsorted_segment_max(case):
    shape, count = case.shape(case.between(1, 4)), case.between(1, 6)
    segments = case.rng.integers(-1, count, shape[: case.between(1, len(shape))]).astype("int32")
    inputs = [case.input(case.array(shape)), case.input(segments), case.parameter(case.pick(count, [count]))]
    case.node(inputs, [case.output()], "UnsortedSegmentMaxOptions")

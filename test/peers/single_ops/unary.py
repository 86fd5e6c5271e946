"""Functions of one element or one row, and conversions to and from quantised values."""

import numpy as np

from single_ops import generates
from single_ops.case import PACKED


def any_shape(case):
    """Often long enough to meet every 8-bit value, or the few 16-bit ones that a multiplier's last bits decide."""
    return case.pick(case.shape(case.between(0, 4)), [3, 500], [50000])


def rows(case):
    """LiteRT's quantised SOFTMAX aborts once a row's exponentials add up to 512."""
    return [*case.shape(case.between(0, 3)), case.pick(case.between(1, 8), case.between(1, 300))]


def single(case, array, quant, output_quant, table=None, **fields):
    case.node([case.input(array, quant)], [case.output(quant=output_quant)], table, **fields)


def with_special_floats(case, array):
    """Zeros, halves and whole numbers, where functions turn or round."""
    if array.dtype != "float32":
        return array
    return np.asarray(case.pick(array, array, np.round(array * 2) / 2, array * 5), "f4")


def function(case, table=None, **fields):
    quant = case.quant()
    array = with_special_floats(case, case.array(any_shape(case)))
    single(case, array, quant, case.pick(quant, case.quant(), case.quant()), table, **fields)


@generates("NEG", "SIGN", "SQUARE", "SIN", "COS", "FLOOR", "CEIL", "ROUND", "REAL", "IMAG", "COMPLEX_ABS")
@generates("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ELU", "HARD_SWISH")
def plain_function(case):
    function(case)


@generates("ABS")
def absolute(case):
    if case.dtype == "int16" and case.coin():
        single(case, case.array(any_shape(case)), None, None)
    else:
        function(case)


@generates("LEAKY_RELU")
def leaky_relu(case):
    function(case, "LeakyReluOptions", alpha=case.pick(0.2, 0.5, case.rng.uniform(-1, 2)))


@generates("GELU")
def gelu(case):
    function(case, "GeluOptions", approximate=case.coin())


@generates("EXP")
def exponential(case):
    """LiteRT's table wraps around where a result is beyond 2^31 steps, so the inputs stay small."""
    quant = case.quant()
    single(case, case.array(any_shape(case)), quant and (quant[0] / 2, quant[1]), case.quant())


@generates("SQRT", "RSQRT", "LOG")
def of_positives(case):
    array, quant = case.array(any_shape(case)), case.quant()
    if quant is None:
        array = np.abs(array) + np.float32(1e-3)
    elif case.op != "LOG":
        array = np.maximum(array, quant[1])
    single(case, array, quant, case.quant())


@generates("LOGISTIC", "TANH")
def sigmoid(case):
    quant, output_quant = case.quant(), case.quant()
    if case.dtype == "int16":
        quant, output_quant = (case.pick(quant[0], quant[0], 2**-11, 2**-12, 1.0005 * 2**-12), 0), (2**-15, 0)
    elif quant:
        output_quant = (1 / 256 if case.op == "LOGISTIC" else 1 / 128, output_quant[1])
    single(case, with_special_floats(case, case.array(any_shape(case))), quant, output_quant)


@generates("SOFTMAX")
def softmax(case):
    output_quant = None
    if case.dtype == "int16":
        output_quant = 2**-15, 0
    elif case.dtype != "float32":
        output_quant = 2.0 ** -np.iinfo(case.result).bits, np.iinfo(case.result).min
    beta = case.pick(1.0, case.rng.uniform(0.1, 3))
    single(case, case.array(rows(case)), case.quant(), output_quant, "SoftmaxOptions", beta=beta)


@generates("LOG_SOFTMAX")
def log_softmax(case):
    quant = case.quant()
    quant = quant and (quant[0] * case.pick(1, 5), quant[1])
    single(case, case.array(rows(case)), quant, quant and (1 / 16, np.iinfo(case.dtype).max))


@generates("L2_NORMALIZATION")
def l2_normalization(case):
    quant = case.quant()
    single(case, case.array(rows(case)), quant, quant and (1 / 128, np.iinfo(case.dtype).min + 128), "L2NormOptions")


@generates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(case):
    bias, alpha, beta = case.rng.uniform(0.1, 2, 3)
    fields = {"radius": case.between(0, 6), "bias": bias, "alpha": alpha, "beta": beta}
    single(case, case.array(case.shape(4, 9)), None, None, "LocalResponseNormalizationOptions", **fields)


def channel_quant(case, shape, dtype):
    axis = case.between(0, len(shape) - 1)
    return *zip(*(case.quant(dtype) for _ in range(shape[axis])), strict=True), axis


@generates("QUANTIZE")
def quantize(case):
    array = with_special_floats(case, case.array(any_shape(case)))
    quant, output_quant = (case.quant(t) or (case.rng.uniform(1e-3, 0.1), 0) for t in (case.dtype, case.result))
    if case.dtype == "float32":
        quant = None
        output_quant = case.pick(output_quant, (1.0, output_quant[1]))
        if array.ndim and case.coin():
            output_quant = channel_quant(case, array.shape, case.result)
    elif case.coin():
        output_quant = quant[0] * case.pick(1, 2, 0.5), output_quant[1]
    case.node([case.input(array, quant)], [case.output(quant=output_quant, shape=array.shape)])


@generates("DEQUANTIZE")
def dequantize(case):
    case.tolerance = 0
    shape = case.shape(case.between(1, 4), 7)
    stored = "int8" if case.dtype in PACKED else case.dtype
    quant = channel_quant(case, shape, stored) if stored in ("int8", "uint8") and case.coin() else case.quant(stored)
    if case.dtype in PACKED:
        operand = case.packed(case.dtype, shape, quant)
    else:
        operand = case.pick(case.input, case.constant)(case.array(shape), quant)
    case.node([operand], [case.output()])


@generates("FAKE_QUANT")
def fake_quant(case):
    least = case.rng.uniform(-4, 1)
    fields = {"min": least, "max": least + case.rng.uniform(0.5, 6), "num_bits": case.between(2, 16)}
    function(case, "FakeQuantOptions", **fields)

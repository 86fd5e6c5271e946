"""Dead channels and layers get tiny scales. Whatever opfit writes for onert or XNNPACK still gives LiteRT's results."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from isolated import isolated
from onert_process import run_onert
from single_ops.case import Case
from support import BINARY, assert_within
from tflite_files import run_litert

SHAPE = [1, 4, 4, 8]
LAYERS = {
    "CONV_2D": ([8, 1, 1, 8], 0, "Conv2DOptions", {"stride_h": 1, "stride_w": 1}),
    "DEPTHWISE_CONV_2D": ([1, 3, 3, 8], 3, "DepthwiseConv2DOptions", {"stride_h": 1, "stride_w": 1}),
    "FULLY_CONNECTED": ([8, 8], 0, "FullyConnectedOptions", {}),
}
OTHERS = ["ADD", "SUB", "MUL", "QUANTIZE", "MEAN", "SUM", "RELU", "LEAKY_RELU", "CONCATENATION"]


def add_layer(case, x, scales, result):
    shape, axis, table, fields = LAYERS[case.op]
    is_per_channel = case.dtype == "int8" and case.op != "FULLY_CONNECTED"
    weight_scales = np.float32([0.01, scales[1]] * 4 if is_per_channel else [scales[1]])
    weights = np.maximum(case.array(shape), -127) if case.dtype == "int8" else case.array(shape)
    weights = case.constant(weights, (weight_scales, 0 if case.dtype == "int8" else 120, axis * is_per_channel))
    bias = case.constant(case.array([8], "int32") * 50, (weight_scales * np.float32(scales[0]), 0))
    output = case.output(quant=result, shape=[16, 8] if case.op == "FULLY_CONNECTED" else SHAPE)
    case.node([x, weights, bias], [output], table, **fields)


def case_with(op, dtype, scales):
    case, zero = Case(op, dtype, 1), 3 if dtype == "int8" else 131
    x, result = case.input(case.array(SHAPE), (scales[0], zero)), (0.05, zero + 2)
    if op in LAYERS:
        add_layer(case, x, scales, result)
    elif op in ("ADD", "SUB", "MUL"):
        operands = [x, case.input(case.array([8]), (scales[1], zero - 9))]
        case.node(operands, [case.output(quant=result, shape=SHAPE)], f"{op.title()}Options")
    elif op in ("MEAN", "SUM"):
        output = case.output(quant=result, shape=[1, 1, 1, 8])
        case.node([x, case.constant(np.int32([1, 2]))], [output], "ReducerOptions", keep_dims=True)
    elif op == "QUANTIZE":
        case.node([x], [case.output("uint8" if dtype == "int8" else "int8", (0.05, 9), SHAPE)])
    elif op == "CONCATENATION":
        operands = [x, case.input(case.array(SHAPE), (scales[1], zero))]
        case.node(operands, [case.output(quant=result, shape=[2, *SHAPE[1:]])], "ConcatenationOptions")
    else:
        options = {"table": "LeakyReluOptions", "alpha": 0.1} if op == "LEAKY_RELU" else {}
        case.node([x], [case.output(quant=result, shape=SHAPE)], **options)
    return case


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", [*LAYERS, *OTHERS])
def test_tiny_scales(tmp_path, op, dtype):
    if (op, dtype) == ("CONCATENATION", "int8"):
        pytest.skip("LiteRT needs one scale")
    source, circle, delegated = tmp_path / "in.tflite", tmp_path / "out.circle", tmp_path / "out.tflite"
    for scales in [(0.02, 3e-13), (3e-13, 0.02), (1e-17, 1e-17), (3e-35, 0.02)]:
        case = case_with(op, dtype, scales)
        source.write_bytes(model := case.model.to_bytes())
        expected = run_litert(model, case.inputs)
        done = subprocess.run([BINARY, "convert", source, circle, "--target", "onert", "--strict", "-q"])
        # onert has these two only in float, where such values cannot be multiplied safely.
        assert done.returncode == 0 or (done.returncode == 3 and "RELU" in op and scales[0] < 1e-15), scales
        if done.returncode == 0:
            assert_within(run_onert(circle, case.inputs), expected, 1, 0, f"onert, {scales}")
        subprocess.run([BINARY, "convert", source, delegated, "--target", "xnnpack", "-q"], check=True)
        got = isolated(run_litert, delegated.read_bytes(), case.inputs, OpResolverType.AUTO)
        assert_within(got, expected, 1, 0, f"XNNPACK, {scales}")

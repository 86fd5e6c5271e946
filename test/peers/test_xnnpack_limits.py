"""XNNPACK's limits on sizes, scales and types from both sides: the last case that fits, and the first that does not."""

import json
import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from isolated import BackendError, isolated
from random_graphs import RandomGraph
from single_ops.case import Case
from support import BINARY, assert_close
from tflite_files import loaded_litert, nodes_outside, run_litert


def split(case, count):
    operands = [case.constant(np.int32(0)), case.input(case.array([count, 2]))]
    case.graph.node(
        "SPLIT", operands, [case.output(shape=[1, 2]) for _ in range(count)], "SplitOptions", num_splits=count
    )


def concatenation(case, count):
    operands = [case.input(case.array([1, 2])) for _ in range(count)]
    case.graph.node("CONCATENATION", operands, [case.output(shape=[count, 2])], "ConcatenationOptions")


def scaled(op, operands, table=None, **fields):
    def build(case, exponent):
        inputs = [case.input(case.array([8], "int8"), (2.0**exponent if i == 0 else 1, 0)) for i in range(operands)]
        case.graph.node(op, inputs, [case.output("int8", (1, 0), [8])], table, **fields)

    return build


def typed(op, operands=1, table=None, **fields):
    def build(case, dtype):
        quant = (1 / 256, -128 if dtype == "int8" else 0) if "int8" in dtype else None
        inputs = [case.input(case.array([1, 2, 2, 2], dtype), quant) for _ in range(operands)]
        case.graph.node(op, inputs, [case.output(dtype, quant, [1, 2, 2, 2])], table, **fields)

    return build


def pooling(case, stride):
    window = {"filter_height": 2, "filter_width": 2, "stride_h": stride, "stride_w": stride, "padding": 1}
    output = case.output(shape=[1, 6 // stride, 6 // stride, 1])
    case.graph.node("MAX_POOL_2D", [case.input(case.array([1, 6, 6, 1]))], [output], "Pool2DOptions", **window)


WINDOW = {"filter_height": 2, "filter_width": 2, "stride_h": 1, "stride_w": 1}
LIMITS = {
    "split-outputs": (split, 4, 5),
    "concat-inputs": (concatenation, 5, 6),
    "pool-stride": (pooling, 2, 3),
    "add-scales low": (scaled("ADD", 2, "AddOptions"), -10, -10.1),
    "add-scales high": (scaled("ADD", 2, "AddOptions"), 7.9, 8),
    "mul-scales low": (scaled("MUL", 2, "MulOptions"), -16, -16.1),
    "mul-scales high": (scaled("MUL", 2, "MulOptions"), 7.9, 8),
    "requantize-scales low": (scaled("QUANTIZE", 1), -8, -8.1),
    "requantize-scales high": (scaled("QUANTIZE", 1), 6.9, 7.1),
    "slope-scales low": (scaled("LEAKY_RELU", 1, "LeakyReluOptions", alpha=0.5), -7, -7.1),
    "slope-scales high": (scaled("LEAKY_RELU", 1, "LeakyReluOptions", alpha=0.5), 6.9, 7.1),
    "type ADD": (typed("ADD", 2, "AddOptions"), "int8", "int32"),
    "signed-only ELU": (typed("ELU"), "int8", "uint8"),
    "float-only SOFTMAX": (typed("SOFTMAX", 1, "SoftmaxOptions", beta=1.0), "float32", "int8"),
    "float-only AVERAGE_POOL_2D": (typed("AVERAGE_POOL_2D", 1, "Pool2DOptions", **WINDOW), "float32", "int8"),
    **{f"float-only {op}": (typed(op), "float32", "int8") for op in ["ABS", "RELU", "RELU6", "HARD_SWISH", "EXP"]},
    **{f"float-only {op}": (typed(op, 2), "float32", "int8") for op in ["MAXIMUM", "SQUARED_DIFFERENCE"]},
}


def runs_whole(model, inputs):
    interpreter = loaded_litert(model, inputs, OpResolverType.AUTO)
    interpreter.invoke()
    return not nodes_outside(interpreter)


@pytest.mark.parametrize("name", LIMITS)
def test_limit(tmp_path, name):
    build, *values = LIMITS[name]
    for value, fits in zip(values, (True, False), strict=True):
        build(case := Case(None, "float32", 1), value)
        (path := tmp_path / "model.tflite").write_bytes(model := case.model.to_bytes())
        done = subprocess.run([BINARY, "check", path, "--target", "xnnpack", "--json"], capture_output=True)
        broken = [
            violation["rule"] for violation in json.loads(done.stdout)["before"]["nodes"][0].get("violations", [])
        ]
        assert broken == ([] if fits else name.split()[:1])
        try:
            assert isolated(runs_whole, model, case.inputs) == fits
        except BackendError:
            assert not fits


def test_dynamic_batch_fits_and_can_be_resized(tmp_path):
    source, result, fitted = tmp_path / "source.tflite", tmp_path / "result.tflite", 0
    for seed in range(60):
        graph = RandomGraph(seed)
        image = graph.graph.flat.tensors[graph.graph.flat.inputs[0]]
        image.shapeSignature = [-1, *image.shape[1:]]
        source.write_bytes(original := graph.model.to_bytes())
        command = [BINARY, "convert", source, result, "--target", "xnnpack", "--strict"]
        if not graph.is_float or subprocess.run(command, capture_output=True).returncode != 0:
            continue
        fitted += 1
        assert runs_whole(result.read_bytes(), graph.inputs), seed
        larger = [np.concatenate([graph.inputs[0], -graph.inputs[0]]), *graph.inputs[1:]]
        try:
            expected = run_litert(original, larger)
        except RuntimeError:
            continue  # the graph stores its batch somewhere
        assert_close(run_litert(result.read_bytes(), larger, OpResolverType.AUTO), expected, 1e-4, f"seed {seed}")
    assert fitted >= 3

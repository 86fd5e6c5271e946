"""The gpu and tflite-micro targets against the real software: what passes --strict, it takes whole and gets right."""

import os
import zlib

import numpy as np
import pytest
from fitting import assert_matches_original, conclude, difference, fitted_model
from gpu_process import run_gpu
from isolated import BackendError
from micro_process import run_micro
from operator_cases import shaped_case, supported
from random_graphs import RandomGraph
from support import INEXACT
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "1"))
GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "100"))
TARGETS = ["gpu", "tflite-micro"]
INT16_UPSAMPLING = ("TRANSPOSE_CONV", "int16")
FOREIGN_TYPES = ("float64", "uint16", "uint32", "uint64", "complex64")


def narrowed(arrays):
    return [array.astype("int32") if array.dtype == "int64" else array for array in arrays]


def fault_on(target, fitted, inputs, expected, steps, share=1e-3, int16_steps=0):
    """TFLite Micro gets only the arena that the report estimates."""
    (model, report), inputs, expected = fitted, narrowed(inputs), narrowed(expected)
    try:
        if target == "gpu":
            outputs = run_gpu(model, inputs, expected)
        else:
            outputs = run_micro(model, inputs, expected, report["after"]["arena_bytes"])
        faults = (difference(got, want, steps, share, int16_steps) for got, want in zip(outputs, expected, strict=True))
        fault = next(filter(None, faults), None)
    except BackendError as error:
        fault = str(error)[:200]
    return fault and f"{' '.join(node['operator'] for node in report['after']['nodes'])[:200]}: {fault}"


@pytest.mark.parametrize(("op", "typing"), [pair for pair in supported() if not pair[1].startswith(FOREIGN_TYPES)])
@pytest.mark.parametrize("target", TARGETS)
def test_single_operator(tmp_path, target, op, typing):
    faults = {}
    for trial in range(TRIALS):
        case, expected = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()), fixed=True)
        if case is None or not (fitted := fitted_model(target, tmp_path, case.model.to_bytes(), "--io-int32")):
            continue
        if target == "gpu":  # shaders have no NaN
            case.inputs = [np.where(array == array, array, np.zeros_like(array)) for array in case.inputs]
        if fitted[1]["exactness"] in INEXACT:
            assert_matches_original(tmp_path / "source.tflite", tmp_path / "fitted.tflite", case.inputs)
            expected = run_litert(fitted[0], narrowed(case.inputs))
        else:
            expected = run_litert(case.model.to_bytes(), case.inputs)
        # The GPU computes in float: it does not round a dynamic-range operator's input.
        share = 2e-2 if target == "gpu" and typing.startswith("float32*int") else 1e-3
        # TFLite Micro rescales these sums with a shorter multiplier than LiteRT's reference may.
        is_fixed_point = target == "tflite-micro" and (op == "FULLY_CONNECTED" or (op, case.dtype) == INT16_UPSAMPLING)
        steps = target == "gpu" or is_fixed_point or op == "UNIDIRECTIONAL_SEQUENCE_LSTM"  # a kernel of its own
        if (target, op, typing) == ("gpu", "RESIZE_BILINEAR", "int8"):
            steps = 3  # the reference kernel rounds positions to 10 bits, and the GPU does not
        faults[trial] = fault_on(target, fitted, case.inputs, expected, steps, share, int16_steps=is_fixed_point)
    conclude(faults)


@pytest.mark.parametrize("seed", range(GRAPHS))
@pytest.mark.parametrize("target", TARGETS)
def test_random_graph(tmp_path, target, seed):
    graph = RandomGraph(seed)
    if not (fitted := fitted_model(target, tmp_path, original := graph.model.to_bytes(), "--io-int32")):
        pytest.skip("the graph does not fit")
    if is_rounded := not graph.is_float and fitted[1]["exactness"] in INEXACT:
        assert_matches_original(tmp_path / "source.tflite", tmp_path / "fitted.tflite", graph.inputs)
    fault = fault_on(target, fitted, graph.inputs, run_litert(fitted[0] if is_rounded else original, graph.inputs), 1)
    assert not fault, fault

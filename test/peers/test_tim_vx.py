"""The tim-vx target against the real delegate: what passes --strict, it takes whole and gets right.

This runs only if VX_DELEGATE names a built delegate; docs/targets/tim-vx.md gives the settings.
"""

import json
import os
import subprocess
import zlib

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from fitting import assert_matches_original, conclude, difference, fitted_model
from operator_cases import shaped_case, supported
from random_graphs import RandomGraph
from support import BINARY, INEXACT
from tflite_files import run_litert
from vx_process import Simulator, SimulatorError
from vx_witnesses import BREAKING, FITTING, Sketch

pytestmark = pytest.mark.skipif("VX_DELEGATE" not in os.environ, reason="VX_DELEGATE is not set")

TRIALS = int(os.environ.get("OPFIT_TRIALS", "3"))
GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "40"))
LSTM_STEPS = 4  # its rounding adds up over time
SIMULATOR = Simulator()


def fault_on_simulator(*trial):
    """An earlier model can leave the driver damaged, so only a fault that a fresh process repeats counts."""
    was_fresh = SIMULATOR.process is None
    if (fault := fault_in_this_process(*trial)) and not was_fresh:
        SIMULATOR.restart()
        return fault_in_this_process(*trial)
    return fault


def fault_in_this_process(fitted, inputs, expected, steps):
    model, report = fitted
    nodes = [node for node in report["after"]["nodes"] if node["subgraph"] == 0]
    try:
        outputs, outside = SIMULATOR.run(model, inputs)
        left = [node["operator"] for node in nodes if node["index"] in outside and node["placement"] == "backend"]
        faults = [difference(got, want, steps) for got, want in zip(outputs, expected, strict=True)]
        fault = f"on the CPU: {left}" if left else next(filter(None, faults), None)
    except SimulatorError as error:
        fault = " ".join(str(error).split())[:80]
    return fault and f"{' '.join(node['operator'] for node in nodes)}: {fault}"


@pytest.mark.parametrize(("op", "typing"), supported())
def test_single_operator(tmp_path, op, typing):
    faults = {}
    for trial in range(TRIALS):
        case, expected = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()))
        if case is None or not (fitted := fitted_model("tim-vx", tmp_path, case.model.to_bytes())):
            continue
        if op == "LOG" and case.dtype == "int8":  # the logarithm of a negative value is undefined
            case.inputs[0] = np.maximum(
                case.inputs[0], case.graph.flat.tensors[0].quantization.zeroPoint[0] + 1
            ).astype("i1")
            expected = run_litert(case.model.to_bytes(), case.inputs)
        if fitted[1]["exactness"] in INEXACT:
            assert_matches_original(tmp_path / "source.tflite", tmp_path / "fitted.tflite", case.inputs)
            expected = run_litert(fitted[0], case.inputs)
        if op == "LOCAL_RESPONSE_NORMALIZATION":  # the reference kernel leaves out the window's last channel
            expected = run_litert(case.model.to_bytes(), case.inputs, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        if any(array.dtype == "int32" and np.abs(array).max(initial=0) > 2**24 for array in expected):
            assert "2^24" in str(fitted[1]["after"])
        else:
            faults[trial] = fault_on_simulator(fitted, case.inputs, expected, LSTM_STEPS if "LSTM" in op else 1)
    conclude(faults)


def checked(folder, model):
    """The report of `check`, with the model as it is in the place of a converted one."""
    (path := folder / "checked.tflite").write_bytes(model)
    done = subprocess.run([BINARY, "check", path, "--target", "tim-vx", "--json"], capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    return {"after": json.loads(done.stdout)["before"]}


@pytest.mark.parametrize("name", BREAKING)
def test_rule_is_needed(tmp_path, name):
    sketch = Sketch(BREAKING[name])
    report, expected = checked(tmp_path, sketch.model), run_litert(sketch.model, sketch.inputs)
    violations = [violation for node in report["after"]["nodes"] for violation in node.get("violations", [])]
    assert name.split()[0] in {violation["rule"] for violation in violations}
    if fitted := fitted_model("tim-vx", tmp_path, sketch.model):
        assert not fault_on_simulator(fitted, sketch.inputs, expected, 1)
    if any("harm" in violation for violation in violations) or name == "gelu-form":
        assert fault_in_this_process((sketch.model, report), sketch.inputs, expected, 1)
    else:
        assert SIMULATOR.run(sketch.model, sketch.inputs)[1], "the delegate takes it"


@pytest.mark.parametrize("name", FITTING)
def test_rules_allow(tmp_path, name):
    sketch = Sketch(FITTING[name])
    report, expected = checked(tmp_path, sketch.model), run_litert(sketch.model, sketch.inputs)
    assert report["after"]["fits"]
    assert not fault_on_simulator((sketch.model, report), sketch.inputs, expected, 1)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(tmp_path, seed):
    graph = RandomGraph(seed)
    if not (fitted := fitted_model("tim-vx", tmp_path, original := graph.model.to_bytes())):
        pytest.skip("the graph does not fit")
    fault = fault_on_simulator(fitted, graph.inputs, run_litert(original, graph.inputs), 1)
    assert not fault, fault

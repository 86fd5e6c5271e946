"""The onert target against the real runtime: it gets right what the rules accept, and not what they refuse."""

import json
import os
import subprocess
import zlib

import numpy as np
import pytest
from fitting import assert_matches_original
from isolated import BackendError
from onert_process import run_onert
from onert_witnesses import WITNESSES
from operator_cases import shaped_case, supported
from random_graphs import RandomGraph
from single_ops.case import Case
from support import BINARY, CORPUS, INEXACT, assert_close, assert_within, load_arrays
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "3"))
GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "200"))
ONERT_TYPES = {"float32", "uint8", "int8", "int32", "int64", "bool", "any"}
# onert's own quantised kernels for these are a step off the reference at times.
ROUNDED_BY_ONERT = {"FULLY_CONNECTED", "MEAN", "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"}

# These depend on the sizes and the data, or only on how onert rounds a dynamic-range input.
SOMETIMES_WRONG = {"dynamic-range", "constant-parameters", "not-empty", "operator"}


def broken_rules(path):
    done = subprocess.run([BINARY, "check", path, "--target", "onert", "--json"], capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    model = json.loads(done.stdout)["before"]
    return {violation["rule"] for part in [model, *model["nodes"]] for violation in part.get("violations", [])}


def save_as_circle(case, path):
    """The case's own operators, which a plain conversion may replace. Both formats encode these alike."""
    model = case.model.to_bytes()
    path.write_bytes(model[:4] + b"CIR0" + model[8:])


def fit(source, result, *flags):
    """The report of a strict conversion, or None if the model does not fit."""
    command = [BINARY, "convert", source, result, "--target", "onert", "--strict", "--report", "-", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout) if done.returncode == 0 else None


def fault_in_onert(path, inputs, expected, steps=0, tolerance=1e-4):
    """Why onert does not give the expected outputs, or None if it does."""
    try:
        # Its Python binding returns bool as uint8.
        got = [a.astype(bool) if b.dtype == bool else a for a, b in zip(run_onert(path, inputs), expected, strict=True)]
        assert_within(got, expected, steps, tolerance, "")
    except (BackendError, AssertionError) as error:
        return ("refused: " if isinstance(error, BackendError) else "wrong: ") + " ".join(str(error).split())[:200]
    return None


@pytest.mark.parametrize(("op", "typing"), supported())
def test_single_operator(opfit, tmp_path, op, typing):
    if "int2" in typing:
        pytest.skip("Circle has no int2")
    source, plain, fitted = tmp_path / "source.tflite", tmp_path / "plain.circle", tmp_path / "fitted.circle"
    trials = range(TRIALS if typing.split("*")[0].split("->")[0] in ONERT_TYPES else 1)
    cases = [shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode())) for trial in trials]
    if all(case is None for case, _ in cases):
        pytest.skip("LiteRT has no kernel for this operator and type")
    faults, fits = [], False
    for trial, (case, expected) in enumerate(cases):
        if case is None:
            continue
        source.write_bytes(case.model.to_bytes())
        np.savez(inputs := tmp_path / "inputs.npz", *case.inputs)
        steps, tolerance = int(op in ROUNDED_BY_ONERT), max(case.tolerance, 1e-4)
        done = subprocess.run([BINARY, "convert", source, plain], capture_output=True, text=True)
        if done.returncode == 3:
            assert "onert would compute" in done.stderr
            continue
        assert done.returncode == 0, done.stderr
        rules, fault = broken_rules(plain), fault_in_onert(plain, case.inputs, expected, steps, tolerance)
        assert ("--target onert" in done.stderr) == bool(rules)
        if "within rounding" in done.stdout:
            fault = fault_in_onert(plain, case.inputs, expected, 1, tolerance)
        if fault and fault.startswith("wrong") and not rules & SOMETIMES_WRONG:
            faults.append(f"trial {trial} is converted without a target, and is silently {fault}")
        if fault and not rules:
            faults.append(f"trial {trial} fits as it is, but: {fault}")
        if not fault and any(not {rule, f"{rule} {op}"} & WITNESSES.keys() for rule in rules):
            faults.append(f"trial {trial} is right, but breaks {sorted(rules)}")
        report = fit(source, fitted, "--verify", "--input", inputs, "--state", "reset") if rules else None
        fits = fits or not rules or report is not None
        if report is None:
            continue
        names = {rewrite["name"] for rewrite in report["rewrites"]}
        if names & {"dequantize-weights", "unroll-lstm"}:
            # --verify has compared it with the original, less the rounding of the inputs that LiteRT cannot leave out.
            expected = litert_results(opfit, fitted, case.inputs)
        steps = steps or report["exactness"] in INEXACT
        if fault := fault_in_onert(fitted, case.inputs, expected, steps, tolerance):
            faults.append(f"trial {trial} fits after {sorted(names)}, but: {fault}")
    assert not faults, "\n".join(faults)
    if not fits:
        pytest.skip("no trial fits")


@pytest.mark.parametrize("name", WITNESSES)
def test_rule_is_needed(tmp_path, name):
    case, plain = Case(None, "float32", 1), tmp_path / "plain.circle"
    WITNESSES[name](case, case.graph)
    save_as_circle(case, plain)
    assert broken_rules(plain) == {key.split()[0] for key, build in WITNESSES.items() if build is WITNESSES[name]}
    assert fault_in_onert(plain, case.inputs, run_litert(case.model.to_bytes(), case.inputs))


@pytest.mark.parametrize("name", [name for name in WITNESSES if name != "not-empty"])
def test_plain_conversion_is_right_or_refused(opfit, tmp_path, name):
    case, source, plain = Case(None, "float32", 1), tmp_path / "source.tflite", tmp_path / "plain.circle"
    WITNESSES[name](case, case.graph)
    source.write_bytes(case.model.to_bytes())
    opfit("convert", source, plain, "--verify" if name not in ("empty-loop", "constant-parameters") else "-q")
    fault = fault_in_onert(plain, case.inputs, run_litert(case.model.to_bytes(), case.inputs))
    assert fault is None or fault.startswith("refused")


def litert_results(opfit, circle, inputs):
    opfit("convert", circle, circle.with_suffix(".tflite"))
    return run_litert(circle.with_suffix(".tflite").read_bytes(), inputs)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(opfit, tmp_path, seed):
    graph, source, fitted = RandomGraph(seed), tmp_path / "source.tflite", tmp_path / "fitted.circle"
    if seed % 5 == 4 and graph.inputs[0].dtype != "uint8":  # which onert's Python binding cannot resize
        image = graph.graph.flat.tensors[graph.graph.flat.inputs[0]]
        image.shapeSignature = [-1, *image.shape[1:]]
    source.write_bytes(original := graph.model.to_bytes())
    if (report := fit(source, fitted)) is None:
        pytest.skip("the graph does not fit onert")
    if is_rounded := not graph.is_float and report["exactness"] in INEXACT:
        assert_matches_original(source, fitted, graph.inputs)
    expected = litert_results(opfit, fitted, graph.inputs) if is_rounded else run_litert(original, graph.inputs)
    steps = int(any(node["operator"] in ROUNDED_BY_ONERT for node in report["after"]["nodes"]))
    assert not fault_in_onert(fitted, graph.inputs, expected, steps)


FLOAT_POOLING_CASES = [
    folder.name for folder in sorted(CORPUS.glob("cases/mpa_*")) if load_arrays(folder / "inputs.npz")[0].dtype == "f4"
]


# The SegNet unpools with SCATTER_ND, which onert does not load.
@pytest.mark.parametrize("name", [name for name in FLOAT_POOLING_CASES if name != "mpa_segnet"])
def test_pooling_with_argmax_is_exact_without_a_target(opfit, corpus, tmp_path, name):
    folder = corpus / "cases" / name
    assert not opfit("convert", folder / "model.tflite", tmp_path / "model.circle").stderr
    outputs = run_onert(tmp_path / "model.circle", load_arrays(folder / "inputs.npz"))
    assert_close(outputs, load_arrays(folder / "expected.npz"), 0)

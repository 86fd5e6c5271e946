"""What --runtime-version 2.14 writes, PyPI's tflite-runtime 2.14 loads and gets right."""

import json
import os
import pickle
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import release_cases
from ai_edge_litert.interpreter import OpResolverType
from fitting import assert_matches_original, conclude, difference
from operator_cases import shaped_case, supported
from support import BINARY, ROOT, corpus_folders, load_arrays
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "2"))
OLD_PYTHON = ROOT / "build-peers" / "old" / "bin" / "python"


def mismatch(got, want, steps):
    """Kernels have changed their rounding since."""
    if want.dtype == "int16" and got.shape == want.shape and np.abs(np.int32(got) - want).max(initial=0) <= steps:
        return None
    return difference(np.real(got), np.real(want), steps, 2e-2)


def fits_old_runtime(folder, source, inputs):
    """Whether the model converts to fitted.tflite, which must then agree with it."""
    convert = [BINARY, "convert", source, folder / "fitted.tflite", "--runtime-version", "2.14", "--report", "-"]
    done = subprocess.run(convert, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    if done.returncode == 0 and json.loads(done.stdout)["rewrites"]:
        assert_matches_original(source, folder / "fitted.tflite", inputs)
    return done.returncode == 0


@pytest.fixture(scope="module")
def fault_on_old_runtime():
    command = [OLD_PYTHON, Path(__file__).with_name("old_runtime_process.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def fault(folder, inputs, steps=1):
            np.savez(folder / "in.npz", *inputs)
            print(folder, file=process.stdin, flush=True)
            if failure := process.stdout.readline().strip():
                return failure
            expected = run_litert(
                (folder / "fitted.tflite").read_bytes(), inputs, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            )
            return next(
                filter(None, map(mismatch, load_arrays(folder / "out.npz"), expected, [steps] * len(expected))), None
            )

        yield fault


# That package's Python cannot take uint16 arrays.
@pytest.mark.parametrize(("op", "typing"), [pair for pair in supported() if pair[0].isupper() and pair[1] != "uint16"])
def test_single_operator(fault_on_old_runtime, tmp_path, op, typing):
    faults = {}
    for trial in range(TRIALS):
        case, _ = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()), fixed=True)
        if case is not None:
            (tmp_path / "in.tflite").write_bytes(case.model.to_bytes())
            if fits_old_runtime(tmp_path, tmp_path / "in.tflite", case.inputs):
                faults[trial] = fault_on_old_runtime(tmp_path, case.inputs)
    conclude(faults)


@pytest.mark.parametrize("folder", [f for f in corpus_folders() if f.parent.name == "pytorch"], ids=lambda f: f.name)
def test_recent_exports(fault_on_old_runtime, tmp_path, folder):
    if not fits_old_runtime(tmp_path, folder / "model.tflite", inputs := load_arrays(folder / "inputs.npz")):
        pytest.skip("the model does not fit")
    fault = fault_on_old_runtime(tmp_path, inputs, steps=8)
    assert not fault, fault


@pytest.mark.parametrize("op", [*release_cases.LAYERS, "EMBEDDING_LOOKUP", "GELU", "PRELU", "SUM", "TILE"])
def test_quantized(tmp_path, op):
    """Every mode, with and without XNNPACK."""
    cases = list(release_cases.quantizer_cases(op, 3 * TRIALS, tmp_path, "--runtime-version", "2.14"))
    assert cases
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    script = Path(__file__).with_name("release_process.py")
    subprocess.run([OLD_PYTHON, script, tmp_path / "cases", tmp_path / "results"], check=True)
    results = json.loads((tmp_path / "results").read_text())
    assert {case["name"]: got for case, got in zip(cases, results, strict=True) if got != ["ok", "ok"]} == {}

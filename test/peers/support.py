"""What the checks against other programs share."""

import os
import subprocess
from pathlib import Path

import numpy as np

os.environ["OPFIT_CHECK_IR"] = "1"  # every conversion checks the graph after each pass

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("OPFIT", ROOT / "build" / "bin" / "opfit")
DATA = ROOT / "test" / "data"
SEGNET = DATA / "segnet" / "model.tflite"
INEXACT = ("within rounding", "approximate")

# Optional. Under cases/, models/ and pytorch/, each folder has model.tflite, inputs.npz and expected.npz.
CORPUS = Path(os.environ.get("OPFIT_CORPUS", ROOT.parent / "shared" / "corpus"))


def corpus_folders():
    return sorted(
        path.parent for name in ("cases", "models", "pytorch") for path in CORPUS.glob(f"{name}/*/model.tflite")
    )


def run_capped(*args, memory):
    """Runs opfit in that much address space. After 10 s it is stopped, with status 124."""
    command = ["timeout", "10", "prlimit", f"--as={memory}", BINARY, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True)


def load_arrays(path):
    """The arrays of an .npz file, in its order."""
    with np.load(path) as arrays:
        return [arrays[key] for key in arrays.files]


def assert_close(got, expected, tolerance, context=""):
    """Types and shapes are equal, and so are integers. Floats may differ by `tolerance` of each output's peak."""
    for ours, theirs in zip(got, expected, strict=True):
        if theirs.dtype.kind in "fc":
            peak = np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-2)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * peak, err_msg=context, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=context, strict=True)


def assert_within(got, expected, steps, tolerance, context):
    for ours, theirs in zip(got, expected, strict=True):
        if theirs.dtype in ("int8", "uint8"):
            np.testing.assert_allclose(ours.astype(int), theirs.astype(int), 0, steps, err_msg=context, strict=True)
        else:
            assert_close([ours], [theirs], tolerance, context)

"""What the checks of a target against its vendor's software share."""

import json
import subprocess

import numpy as np
from support import BINARY


def fitted_model(target, folder, model, *flags):
    """The strict conversion and its report, or nothing if the model does not fit."""
    (source := folder / "source.tflite").write_bytes(model)
    command = [
        BINARY,
        "convert",
        source,
        folder / "fitted.tflite",
        "--target",
        target,
        "--strict",
        "--state",
        "reset",  # each case is one run
        "--report",
        "-",
        *flags,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    return ((folder / "fitted.tflite").read_bytes(), json.loads(done.stdout)) if done.returncode == 0 else None


def difference(got, want, steps, share=1e-3, int16_steps=0):
    """A device rounds in its own way: floats may be off by a share of the peak, and 8-bit values by `steps`."""
    if got.size != want.size:
        return f"shape {got.shape} instead of {want.shape}"
    got, is_float = got.reshape(want.shape).astype("f8"), want.dtype.kind == "f"
    steps = {1: steps, 2: int16_steps}.get(want.itemsize, 0)
    allowed = share * np.abs(want[np.isfinite(want)]).max(initial=1e-2) if is_float else steps
    wrong = ~np.isclose(got, want, 0, allowed * (want.dtype != bool), equal_nan=True)
    return wrong.any() and f"{wrong.sum()} of {wrong.size} differ: {got[wrong][:4]} instead of {want[wrong][:4]}"

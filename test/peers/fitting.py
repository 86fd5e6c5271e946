"""What the checks of a target against its vendor's software share."""

import json
import subprocess

import numpy as np
import pytest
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


def assert_matches_original(source, converted, inputs):
    """A device may be compared with LiteRT's result for an inexact conversion only once this has judged the conversion.

    No fixed tolerance would do, since later operators can magnify a rounding step at will.
    """
    np.savez(arrays := converted.with_name("original_inputs.npz"), *inputs)
    done = subprocess.run([BINARY, "verify", source, converted, "--input", arrays], capture_output=True, text=True)
    # Some random models are constant functions.
    assert done.returncode == 0 or "so comparing it shows nothing" in done.stderr, done.stdout + done.stderr


def conclude(faults):
    """Ends a test of several trials. `faults` maps each trial that ran to its fault, if any."""
    assert not any(faults.values()), "\n".join(f"trial {trial}: {fault}" for trial, fault in faults.items() if fault)
    if not faults:
        pytest.skip("no trial fits")


def difference(got, want, steps, share=1e-3, int16_steps=0):
    """A device rounds in its own way: floats may be off by a share of the peak, and 8-bit values by `steps`."""
    if got.size != want.size:
        return f"shape {got.shape} instead of {want.shape}"
    got, is_float = got.reshape(want.shape).astype("f8"), want.dtype.kind == "f"
    steps = {1: steps, 2: int16_steps}.get(want.itemsize, 0)
    allowed = share * np.abs(want[np.isfinite(want)]).max(initial=1e-2) if is_float else steps
    wrong = ~np.isclose(got, want, 0, allowed * (want.dtype != bool), equal_nan=True)
    return wrong.any() and f"{wrong.sum()} of {wrong.size} differ: {got[wrong][:4]} instead of {want[wrong][:4]}"

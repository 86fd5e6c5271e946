"""--rounding xnnpack against the real delegate."""

import zlib

import numpy as np
import pytest
from operator_cases import shaped_case
from support import load_arrays
from test_xnnpack import run_delegated

OPERATORS = [(op, "int8") for op in ("ADD", "SUB", "MUL", "MEAN", "SUM", "LEAKY_RELU", "RESIZE_BILINEAR")]
OPERATORS += [("QUANTIZE", "int8->int8"), ("MUL", "uint8"), ("LEAKY_RELU", "uint8"), ("RESIZE_BILINEAR", "uint8")]
OPERATORS += [(op, "int8*int8->int8") for op in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")]


@pytest.mark.parametrize(("op", "typing"), OPERATORS)
def test_xnnpack_is_predicted(opfit, tmp_path, op, typing):
    errors = []
    for trial in range(16):
        case, _ = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()), fixed=True)
        (tmp_path / "model.tflite").write_bytes(case.model.to_bytes())
        if (theirs := run_delegated(tmp_path / "model.tflite", case.inputs)) is None:
            continue
        np.savez(tmp_path / "in.npz", *case.inputs)
        files = ["--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz"]
        opfit("run", tmp_path / "model.tflite", *files, "--rounding", "xnnpack")
        errors += list(np.abs(load_arrays(tmp_path / "out.npz")[0].astype(int) - theirs[0]).flat)
    # A product that float32 rounds onto a tie, or that is one, can go either way.
    assert max(errors) <= 1
    assert np.mean(errors) <= 0.002

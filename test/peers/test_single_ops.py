"""Every operator and type that opfit says it runs, on random models, against LiteRT's reference kernels."""

import zlib

import numpy as np
import pytest
from operator_cases import TRIALS, generate, supported
from single_ops import MOVERS
from support import assert_close, load_arrays
from tflite_files import run_litert


def case_and_reference(op, typing, seed):
    case = generate(op, typing, seed)
    try:
        return case, run_litert(case.model.to_bytes(), case.inputs)
    except (RuntimeError, ValueError):
        if case.oracle is not None:
            return case, case.oracle(*case.inputs)
        if op not in MOVERS or typing == "float32":
            raise
    case, twin = generate(op, typing, seed, typing), generate(op, "float32", seed, typing)
    outputs = run_litert(twin.model.to_bytes(), twin.inputs)
    return case, [output.astype(typing) if output.dtype == "float32" else output for output in outputs]


@pytest.mark.parametrize(("op", "typing"), supported())
def test_agrees_with_litert(opfit, tmp_path, op, typing):
    model, inputs, outputs = tmp_path / "model.tflite", tmp_path / "inputs.npz", tmp_path / "outputs.npz"
    for trial in range(TRIALS):
        case, expected = case_and_reference(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()))
        model.write_bytes(case.model.to_bytes())
        np.savez(inputs, *case.inputs)
        flags = [("--threads", 1), ("--isa", "scalar"), ("--threads", 2)][trial % 3]
        opfit("run", model, "--input", inputs, "--output", outputs, *flags)
        assert_close(load_arrays(outputs), expected, case.tolerance, f"trial {trial}, kept in {tmp_path}")

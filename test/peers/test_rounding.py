"""--rounding xnnpack and float16 against the real delegate."""

import zlib

import numpy as np
import pytest
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.options import CpuOptions, HardwareAccelerator, Options
from isolated import BackendError, isolated
from operator_cases import shaped_case
from support import load_arrays
from test_xnnpack import run_delegated
from tflite_files import Model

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


def in_float16(model, inputs, like):
    force_fp16 = 4
    options = Options(HardwareAccelerator.CPU, cpu_options=CpuOptions(xnnpack_flags=force_fp16))
    compiled = CompiledModel.from_buffer(model, options=options)
    sources, results = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    for buffer, array in zip(sources, inputs, strict=True):
        buffer.write(array)
    compiled.run_by_index(0, sources, results)
    return results[0].read(like.size, like.dtype).reshape(like.shape)


def predicted_and_real(opfit, folder, model, inputs):
    """Our float16 result, and that of XNNPACK when it is forced to float16."""
    (folder / "model.tflite").write_bytes(model)
    np.savez(folder / "in.npz", *inputs)
    files = ["--input", folder / "in.npz", "--output", folder / "out.npz"]
    opfit("run", folder / "model.tflite", *files, "--rounding", "float16")
    ours = load_arrays(folder / "out.npz")[0]
    try:
        return ours, isolated(in_float16, model, inputs, ours, seconds=60)
    except BackendError as error:
        if str(error).startswith("signal"):
            raise
        pytest.skip(f"XNNPACK has no float16 on this CPU: {error}")


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE"])
def test_float16_overflows_where_xnnpack_does(opfit, tmp_path, op):
    rng = np.random.default_rng(0)
    inputs = [(rng.choice([-1, 1], (1, 4096)) * 2 ** rng.uniform(-6, 15.9, (1, 4096))).astype("f4") for _ in range(2)]
    graph = (model := Model()).main
    graph.node(op, [graph.input("float32", x.shape) for x in inputs], [graph.output("float32", (1, 4096))])
    ours, theirs = predicted_and_real(opfit, tmp_path, model.to_bytes(), inputs)
    assert np.isinf(theirs).any()
    # XNNPACK rounds the difference before it squares it.
    np.testing.assert_allclose(ours, theirs, rtol=2e-3 if op == "SQUARED_DIFFERENCE" else 0, atol=1e-7)


@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "LOGISTIC", "TANH", "MEAN"])
def test_float16_layers_are_predicted(opfit, tmp_path, op):
    for trial in range(4):
        case, _ = shaped_case(op, "float32*float32" if "CON" in op else "float32", trial, fixed=True)
        if op == "DEPTHWISE_CONV_2D" and len(case.graph.flat.operators[0].inputs) < 3:
            continue  # XNNPACK crashes without a bias
        ours, theirs = predicted_and_real(opfit, tmp_path, case.model.to_bytes(), case.inputs)
        assert np.array_equal(ours, ours.astype("f2"))
        assert np.abs(ours - theirs).max() <= 1e-2 * max(np.abs(theirs).max(), 1)

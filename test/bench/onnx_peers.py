"""onnx_peers.py PYTHON FOLDER... compares our ONNX with that of tf2onnx, which PYTHON has, and prints a table.

Each folder has model.tflite, inputs.npz and expected.npz.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

sys.path.insert(0, str(Path(__file__).parents[1] / "peers"))
from support import BINARY, load_arrays  # noqa: E402

onnxruntime.set_default_logger_severity(4)


def rms(a, b):
    return np.sqrt(np.mean((np.float64(a) - b) ** 2))


def xnnpack_outputs(folder):
    """None if LiteRT cannot run the model."""
    try:
        interpreter = Interpreter(str(folder / "model.tflite"))
        inputs = list(zip(interpreter.get_input_details(), load_arrays(folder / "inputs.npz"), strict=True))
        for port, array in inputs:
            interpreter.resize_tensor_input(port["index"], array.shape)
        interpreter.allocate_tensors()
        for port, array in inputs:
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
    except RuntimeError:
        return None
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def is_right(got, want, usual):
    """Quantised layers magnify differences in rounding, so there `usual`, another runtime's result, sets the scale."""
    got, want = np.float64(got).reshape(want.shape), np.float64(want)
    if usual is not None:
        return rms(got, want) <= max(3 * rms(usual, want), 0.1 * want.std(), 1e-6)
    return np.mean(np.abs(got - want) > 1e-3 * np.abs(want).max(initial=1e-2)) <= 1e-3


def measure(command, path, folder, is_quantised):
    """Seconds to convert, and milliseconds to run or else what went wrong."""
    start = time.perf_counter()
    status = subprocess.run(command, capture_output=True).returncode
    seconds = time.perf_counter() - start
    if status != 0:
        return seconds, "refused"
    expected = load_arrays(folder / "expected.npz")
    usual = (xnnpack_outputs(folder) or expected) if is_quantised else [None] * len(expected)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(path, options)
        feeds = dict(zip((port.name for port in session.get_inputs()), load_arrays(folder / "inputs.npz"), strict=True))
        if not all(is_right(*arrays) for arrays in zip(session.run(None, feeds), expected, usual, strict=True)):
            return seconds, "differs"
    except Exception:
        return seconds, "fails"
    times = []
    while len(times) < 5 or sum(times) < 0.3:
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return seconds, f"{np.median(times) * 1e3:.3g}"


def main(python, *folders):
    print("| Model | Convert, s | tf2onnx | Run, ms | tf2onnx |\n|---|---|---|---|---|")
    for folder in map(Path, folders):
        source = folder / "model.tflite"
        facts = json.loads(subprocess.run([BINARY, "inspect", source, "--json"], capture_output=True).stdout)
        is_quantised = bool({"int8", "uint8"} & facts["weight_bytes"].keys())
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.onnx")
            # The expected values are those of a first run. Only models that have state take notice of the flag.
            ours = measure([BINARY, "convert", source, path, "--state", "reset"], path, folder, is_quantised)
            command = [python, "-m", "tf2onnx.convert", "--tflite", source, "--output", path]
            theirs = measure(command, path, folder, is_quantised)
        print(f"| {folder.name} | {ours[0]:.2f} | {theirs[0]:.1f} | {ours[1]} | {theirs[1]} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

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

sys.path.insert(0, str(Path(__file__).parents[1] / "peers"))
from support import BINARY, load_arrays  # noqa: E402

onnxruntime.set_default_logger_severity(4)


def is_right(got, want, is_quantised):
    """Floats are within 0.1% of the peak. After quantised layers, the RMS error is within a tenth of the deviation."""
    got, want = np.float64(got).reshape(want.shape), np.float64(want)
    if is_quantised:
        return np.sqrt(np.mean((got - want) ** 2)) <= max(0.1 * want.std(), 1e-6)
    return np.mean(np.abs(got - want) > 1e-3 * np.abs(want).max(initial=1e-2)) <= 1e-3


def measure(command, path, folder, is_quantised):
    """Seconds to convert, and milliseconds to run or else what went wrong."""
    start = time.perf_counter()
    status = subprocess.run(command, capture_output=True).returncode
    seconds = time.perf_counter() - start
    if status != 0:
        return seconds, "refused"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(path, options)
        feeds = dict(zip((port.name for port in session.get_inputs()), load_arrays(folder / "inputs.npz"), strict=True))
        pairs = zip(session.run(None, feeds), load_arrays(folder / "expected.npz"), strict=True)
        if not all(is_right(got, want, is_quantised) for got, want in pairs):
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
            ours = measure([BINARY, "convert", source, path], path, folder, is_quantised)
            command = [python, "-m", "tf2onnx.convert", "--tflite", source, "--output", path]
            theirs = measure(command, path, folder, is_quantised)
        print(f"| {folder.name} | {ours[0]:.2f} | {theirs[0]:.1f} | {ours[1]} | {theirs[1]} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

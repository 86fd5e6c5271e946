#!/usr/bin/env python3
"""LiteRT's time, with XNNPACK and on one thread, for each model before and after a conversion, as a Markdown table.

    litert_times.py FOLDER... [-- CONVERT_FLAG...]

Each folder holds model.tflite and inputs.npz. For a target, the inputs' shapes are fixed to those in inputs.npz.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from ai_edge_litert.interpreter import OpResolverType
from support import BINARY, load_arrays
from tflite_files import loaded_litert

ROUNDS, ROUND_SECONDS = 7, 0.05


def median_seconds(interpreter):
    times = []
    while len(times) < 3 or sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def row(folder, flags):
    inputs = load_arrays(folder / "inputs.npz")
    if "--target" in flags:
        flags = flags + [f"--input-shape={i}={','.join(map(str, array.shape))}" for i, array in enumerate(inputs)]
    command = [BINARY, "convert", folder / "model.tflite", "-", "--to", "tflite", "-q", *flags]
    models = (folder / "model.tflite").read_bytes(), subprocess.run(command, capture_output=True, check=True).stdout
    interpreters = [loaded_litert(model, inputs, OpResolverType.AUTO) for model in models]
    # Alternating rounds, and the best of each, keep a busy moment from counting against one side.
    rounds = [[median_seconds(interpreter) for interpreter in interpreters] for _ in range(ROUNDS)]
    before, after = (min(side) * 1e3 for side in zip(*rounds, strict=True))
    return f"| {folder.name} | {before:.3g} | {after:.3g} | {after / before:.2f} |"


def main(words):
    cut = words.index("--") if "--" in words else len(words)
    print("| Model | Before, ms | After, ms | Ratio |\n|---|---|---|---|")
    for folder in words[:cut]:
        print(row(Path(folder), words[cut + 1 :]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

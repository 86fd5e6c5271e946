#!/usr/bin/env python3
"""LiteRT's time, with XNNPACK and on one thread, for each model before and after a conversion, as a Markdown table.

    litert_times.py FOLDER... [-- CONVERT_FLAG...]

Each folder holds model.tflite and inputs.npz. For a target, the inputs' shapes are fixed to those in inputs.npz.
"""

import re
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


def median_seconds(interpreter, seconds=ROUND_SECONDS, runs=3):
    times = []
    while len(times) < runs or sum(times) < seconds:
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def paired_seconds(first, second):
    """The two take turns every few milliseconds, so that the machine's drift cancels in each pair's ratio."""
    pairs, deadline = [], time.perf_counter() + 1.5
    while len(pairs) < 9 or time.perf_counter() < deadline:
        pairs.append([median_seconds(interpreter, 0.002, 1) for interpreter in (first, second)])
    before = statistics.median(pair[0] for pair in pairs)
    return before, before * statistics.median(b / a for a, b in pairs)


def row(folder, flags):
    inputs = load_arrays(folder / "inputs.npz")
    if "--target" in flags:
        flags = flags + [f"--input-shape={i}={','.join(map(str, array.shape))}" for i, array in enumerate(inputs)]
    command = [BINARY, "convert", folder / "model.tflite", "-", "--to", "tflite", *flags]
    done = subprocess.run(command, capture_output=True, check=True)
    models = (folder / "model.tflite").read_bytes(), done.stdout
    log = done.stderr.decode()
    counts = re.search(r"(\d+) operators?(?: became (\d+))?", log[log.index(" -> ") :])
    cautions = ", ".join(re.findall(r"warning: \S+ ([a-z-]+): ", log))
    interpreters = [loaded_litert(model, inputs, OpResolverType.AUTO) for model in models]
    before, after = (seconds * 1e3 for seconds in paired_seconds(*interpreters))
    times = f"{before:.3g} | {after:.3g} | {after / before:.2f}"
    return f"| {folder.name} | {counts[1]} | {counts[2] or counts[1]} | {times} | {cautions} |"


def main(words):
    cut = words.index("--") if "--" in words else len(words)
    print("| Model | Operators before | After | Before, ms | After, ms | Ratio | Warning |\n" + "|---" * 7 + "|")
    for folder in words[:cut]:
        print(row(Path(folder), words[cut + 1 :]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

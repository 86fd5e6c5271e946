#!/usr/bin/env python3
"""Our runtime's time over LiteRT's with XNNPACK, on one thread and on two, as a Markdown table.

    runtime_speed.py FOLDER...

Each folder holds model.tflite and inputs.npz.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from ai_edge_litert.interpreter import OpResolverType
from litert_times import ROUND_SECONDS, ROUNDS, median_seconds
from support import BINARY, load_arrays
from tflite_files import loaded_litert


def best_times(folder, threads):
    """Ours and LiteRT's, in milliseconds: the best median of alternating rounds."""
    model, inputs, rounds = folder / "model.tflite", folder / "inputs.npz", []
    for _ in range(ROUNDS):
        # Made anew each round, so that its idle threads do not spin beside ours.
        theirs = median_seconds(loaded_litert(model.read_bytes(), load_arrays(inputs), OpResolverType.AUTO, threads))
        flags = ["--input", inputs, "--threads", str(threads), "--runs", str(max(3, int(ROUND_SECONDS / theirs)))]
        report = subprocess.run([BINARY, "bench", model, "--json", *flags], capture_output=True, check=True).stdout
        rounds.append((json.loads(report)["median_ms"], theirs * 1e3))
    return [min(side) for side in zip(*rounds, strict=True)]


def main(folders):
    print("| Model | 1 thread, ms | LiteRT | Ratio | 2 threads, ms | LiteRT | Ratio |\n|---|---|---|---|---|---|---|")
    results = []
    for folder in map(Path, folders):
        results.append([best_times(folder, threads) for threads in (1, 2)])
        cells = (f"{ours:.3g} | {theirs:.3g} | {ours / theirs:.2f}" for ours, theirs in results[-1])
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)
    means = [statistics.geometric_mean(ours / theirs for ours, theirs in side) for side in zip(*results, strict=True)]
    print(f"| Geometric mean | | | {means[0]:.2f} | | | {means[1]:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:])

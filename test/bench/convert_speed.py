#!/usr/bin/env python3
"""How long conversion takes, and in how much memory, on models that it makes for the purpose.

convert_speed.py [large] [operators] [small] [batch] [--folder DIR]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

import numpy as np
from support import BINARY, SEGNET
from tflite_files import Model

TARGETS = ("xnnpack", "tim-vx", "onert", "gpu", "tflite-micro", "ethos-u", "mlu")


def seconds_of(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True)
    return time.perf_counter() - start


def measure(*command):
    """Seconds, and peak resident megabytes. GNU time stands between, as a child of ours would inherit our own peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        return seconds_of("/usr/bin/time", "-f", "%M", "-o", peak.name, *command), int(peak.read()) / 1024


def medians(rounds, *commands):
    """The commands take turns."""
    results = [[measure(*command) for command in commands] for _ in range(rounds)]
    return [tuple(map(statistics.median, zip(*side, strict=True))) for side in zip(*results, strict=True)]


def write_dense_layers(path, layers, side):
    model = Model()
    graph, weights = model.main, np.random.default_rng(1).random((side, side), "f4")
    x = graph.input("float32", [1, side])
    for layer in range(layers):
        y = (graph.output if layer == layers - 1 else graph.tensor)("float32", [1, side])
        graph.node("FULLY_CONNECTED", [x, graph.constant(weights + layer), -1], [y], "FullyConnectedOptions")
        x = y
    path.write_bytes(model.to_bytes())
    os.sync()


def write_long_chain(path, operators):
    """Of every five operators, one or two need lowering on each target."""
    model = Model()
    graph, shape = model.main, [1, 4, 4, 6]
    x, sizes, axis = graph.input("float32", shape), graph.constant(np.int32([2, -1])), graph.constant(np.int32(3))
    for _ in range(operators // 5):
        parts = [graph.tensor("float32", [1, 4, 4, channels]) for channels in (2, 4)]
        joined, difference, pooled, y = (graph.tensor("float32", shape) for _ in range(4))
        graph.node("SPLIT_V", [x, sizes, axis], parts, "SplitVOptions", num_splits=2)
        graph.node("CONCATENATION", parts[::-1], [joined], "ConcatenationOptions", axis=3)
        graph.node("SUB", [joined, x], [difference], "SubOptions")
        window = {"stride_w": 1, "stride_h": 1, "filter_width": 2, "filter_height": 2}
        graph.node("MAX_POOL_2D", [difference], [pooled], "Pool2DOptions", **window)
        graph.node("LOGISTIC", [pooled], [y])
        x = y
    graph.flat.outputs = [x]
    model.flat.operatorCodes = model.flat.operatorCodes[:5]
    for node in graph.flat.operators:
        node.opcodeIndex %= 5
    path.write_bytes(model.to_bytes())


def large(folder):
    source = folder / "large.tflite"
    write_dense_layers(source, layers=64, side=2048)
    copy = ["sh", "-c", 'rm -f "$2" && sync && cp "$1" "$2" && sync "$2"', "-", source, folder / "copy"]
    convert = ["sh", "-c", 'rm -f "$2" && sync && "$0" convert -q "$1" "$2"', BINARY, source, folder / "out.circle"]
    (copied, _), (converted, resident) = medians(5, copy, convert)
    print(f"1 GiB: {converted:.2f} s in {resident:.0f} MB; cp and sync {copied:.2f} s; ratio {converted / copied:.2f}")


def operators(folder):
    for count in (10_000, 100_000):
        write_long_chain(folder / f"{count}.tflite", count)
    for flags in ([], *(["--target", target] for target in TARGETS)):
        commands = [
            [BINARY, "convert", "-q", folder / f"{n}.tflite", folder / "out.circle", *flags] for n in (10_000, 100_000)
        ]
        (few, _), (many, _) = medians(5, *commands)
        name = " ".join(flags) or "no target"
        print(f"{name}: 10,000 operators {few:.3f} s, 100,000 {many:.2f} s; ratio {many / few:.1f}")


def small(folder):
    write_dense_layers(folder / "small.tflite", layers=64, side=128)
    source, converted, copied = folder / "small.tflite", [], []
    for run in range(41):
        converted.append(seconds_of(BINARY, "convert", "-q", source, folder / f"{run}.circle"))
        copied.append(seconds_of("dd", f"if={source}", f"of={folder / str(run)}", "bs=8M", "conv=fsync", "status=none"))
    print(f"4 MiB: {statistics.median(converted) * 1e3:.1f} ms; a synced copy {statistics.median(copied) * 1e3:.1f} ms")


def batch(folder):
    segnet = SEGNET.read_bytes()
    for count in (100, 1000, 4000):
        (inputs := folder / str(count)).mkdir()
        for index in range(count):
            (inputs / f"{index}.tflite").write_bytes(segnet)
        os.sync()
        for jobs in (1, 2):
            seconds, resident = measure(BINARY, "convert", "-q", inputs, "--out-dir", f"{inputs}-{jobs}", "-j", jobs)
            print(f"{count} models, -j {jobs}: {seconds:.2f} s in {resident:.1f} MB")


def main():
    benchmarks = {benchmark.__name__: benchmark for benchmark in (large, operators, small, batch)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    parser.add_argument("--folder", help="where the files go, which decides the disk that is measured")
    arguments = parser.parse_args()
    for name in arguments.names:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            benchmarks[name](Path(folder))


if __name__ == "__main__":
    main()

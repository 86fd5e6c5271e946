#!/usr/bin/env python3
"""Fits the costs in xnnpack.toml to LiteRT's times on this machine, or measures their error.

fit_costs.py              prints the [costs] tables, from single operators of many shapes
fit_costs.py FOLDER...    compares the estimates with the times of the models in the folders
"""

import itertools
import json
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from litert_times import median_seconds
from support import BINARY, load_arrays
from tflite_files import Model, loaded_litert

SIDES = {"backend": OpResolverType.AUTO, "cpu": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
SHAPES = [(1, side, side, channels) for side in (8, 32, 96, 384) for channels in (2, 8, 21, 32, 96)][:-1]
QUANT = {"float32": None, "int8": (1 / 256, -128), "int16": (1 / 256, 0)}
RANDOM = np.random.default_rng(0)


def ints(graph, values):
    return graph.constant(np.int32(values))


def layer(graph, dtype, shape, op, filter_shape, channels):
    scale = QUANT[dtype] and (0.01, 0)
    weights = graph.constant(RANDOM.integers(-9, 9, filter_shape).astype("i1" if scale else "f4"), scale)
    sums = {"float32": "f4", "int8": "i4", "int16": "i8"}[dtype]
    bias = graph.constant(np.zeros(channels, sums), scale and (0.01 / 256, 0))
    table, more = ("Conv2DOptions", {}) if op == "CONV_2D" else ("DepthwiseConv2DOptions", {"depth_multiplier": 1})
    macs = np.prod(shape[:3]) * np.prod(filter_shape)
    return [weights, bias], (*shape[:3], channels), {"table": table, "stride_h": 1, "stride_w": 1, **more}, macs


def case(op, graph, dtype, shape):
    """The other inputs, the output's shape, the options, and the multiply-accumulates."""
    n, h, w, c = shape
    if op == "CONV_2D":
        return layer(graph, dtype, shape, op, (48, *RANDOM.choice([(1, 1), (3, 3)]), c), 48)
    if op == "DEPTHWISE_CONV_2D":
        return layer(graph, dtype, shape, op, (1, 3, 3, c), c)
    pool = {"table": "Pool2DOptions", "stride_h": 2, "stride_w": 2, "filter_height": 2, "filter_width": 2}
    cases = {
        "ADD MUL": lambda: ([graph.input(dtype, RANDOM.choice([shape, (n, h, w, 1)]), QUANT[dtype])], shape, {}),
        "SOFTMAX": lambda: ([], shape, {"table": "SoftmaxOptions", "beta": 1.0}),
        "MAX_POOL_2D AVERAGE_POOL_2D": lambda: ([], (n, h // 2, w // 2, c), pool),
        "MEAN SUM REDUCE_MAX": lambda: ([ints(graph, [3])], shape[:3], {"table": "ReducerOptions"}),
        "ARG_MAX": lambda: ([ints(graph, 3)], shape[:3], {"table": "ArgMaxOptions", "output_type": 2}),
        "TRANSPOSE": lambda: ([ints(graph, [0, 3, 1, 2])], (n, c, h, w), {}),
        "SLICE": lambda: ([ints(graph, [0] * 4), ints(graph, [n, h, w, c // 2])], (n, h, w, c // 2), {}),
        "GATHER": lambda: ([ints(graph, RANDOM.permutation(w))], shape, {"table": "GatherOptions", "axis": 2}),
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda: ([ints(graph, [2 * h, 2 * w])], (n, 2 * h, 2 * w, c), {}),
        "CONCATENATION": lambda: (
            graph.flat.inputs[:1],
            (n, h, w, 2 * c),
            {"table": "ConcatenationOptions", "axis": 3},
        ),
    }
    return *next((make for names, make in cases.items() if op in names.split()), lambda: ([], shape, {}))(), 0


def measure(op, dtype, shape, side):
    """The features that lib/targets/costs.cpp prices, and the nanoseconds. None if that side does not run it."""
    graph = Model().main
    x = graph.input(dtype, shape, QUANT[dtype])
    others, result, options, macs = case(op, graph, dtype, shape)
    kind = {"ARG_MAX": "int32", "QUANTIZE": "int8", "DEQUANTIZE": "float32"}.get(op, dtype)
    graph.node(op, [x, *others], [graph.output(kind, result, QUANT.get(kind))], **options)
    tensors = [graph.flat.tensors[i] for i in graph.flat.inputs]
    inputs = [RANDOM.uniform(1, 100, tensor.shape).astype(dtype) for tensor in tensors]
    try:
        interpreter = loaded_litert(graph.model.to_bytes(), inputs, SIDES[side])
        nanoseconds = min(median_seconds(interpreter, 0.002) for _ in range(2)) * 1e9
    except RuntimeError:
        return None
    if side == "backend" and all(node["op_name"] != "DELEGATE" for node in interpreter._get_ops_details()):
        return None
    moves = op in ("TRANSPOSE", "SLICE", "GATHER", "CONCATENATION", "RESIZE_NEAREST_NEIGHBOR")
    written = np.prod(result) * np.dtype(kind).itemsize
    largest = result if moves else max(result, shape, key=np.prod)
    is_one_row = result == shape and not moves and not macs and op != "SOFTMAX" and inputs[-1].shape == shape
    features = {
        "byte": 2 * written if moves else written + sum(array.nbytes for array in inputs),
        "element": np.prod(largest),
        "row": 1 if is_one_row else np.prod(largest[:-1]),
    }
    if macs:
        features |= {
            key: macs * (dtype == own) for key, own in zip(("mac", "mac_8bit", "mac_16bit"), QUANT, strict=True)
        }
    return features, nanoseconds


def fitted(samples, call):
    """The prices, none negative, with the least relative error."""
    keys = list(samples[0][0])
    matrix = np.array([[features[key] / time for key in keys] for features, time in samples])
    wanted = np.array([1 - call / time for _, time in samples])
    best = (np.inf, [])
    for used in itertools.product([0, 1], repeat=len(keys)):
        prices = np.where(used, np.linalg.lstsq(matrix * used, wanted, rcond=None)[0], 0)
        if (prices >= 0).all():
            best = min(best, (np.sum((matrix @ prices - wanted) ** 2), list(prices)))
    return dict(zip(keys, best[1], strict=True))


def print_costs():
    ops = ["ADD", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "SOFTMAX", "MAX_POOL_2D", "AVERAGE_POOL_2D", "MEAN", "SUM"]
    ops += ["REDUCE_MAX", "ARG_MAX", "TRANSPOSE", "SLICE", "GATHER", "CONCATENATION", "RESIZE_BILINEAR"]
    ops += ["RESIZE_NEAREST_NEIGHBOR", "QUANTIZE", "DEQUANTIZE", "LOGISTIC", "HARD_SWISH", "GELU", "EXP"]
    call = measure("ADD", "float32", (1, 1, 1, 1), "backend")[1]
    print(f"[costs]\npartition = {call:.0f}")
    runs = {}
    for side in SIDES:
        prices = {}
        for op in ops:
            is_layer = "CONV" in op
            dtypes = list(QUANT)[: 3 if is_layer else 2]
            samples = {
                dtype: [measure(op, dtype, shape, side) for shape in SHAPES[: 10 if is_layer else None]]
                for dtype in dtypes
            }
            dtypes = runs[side, op] = [dtype for dtype in dtypes if all(samples[dtype])]
            # The CPU's prices matter for the types that XNNPACK lacks. Its CONCATENATION is slow only to rescale.
            if side == "cpu" and not is_layer:
                lacking = [dtype for dtype in dtypes if dtype not in runs["backend", op]]
                dtypes = [] if op == "CONCATENATION" else lacking or dtypes
            if dtypes:
                prices[op] = fitted([sample for dtype in dtypes for sample in samples[dtype]], call)
        if side == "cpu":
            prices["FULLY_CONNECTED"] = prices["CONV_2D"]
        usual = {"call": call / 10} | prices["CONV_2D"] | prices.pop("ADD")
        print(f"\n[costs.{side}]", *(f"{key} = {price:.2g}" for key, price in usual.items()), sep="\n")
        print(f"\n[costs.{side}.operators]")
        for op, own in prices.items():
            print(f"{op} = {{ {', '.join(f'{key} = {price:.2g}' for key, price in own.items())} }}")


def print_errors(folders):
    factors = []
    for folder in folders:
        command = [BINARY, "check", folder / "model.tflite", "--target", "xnnpack", "--json"]
        estimate = json.loads(subprocess.run(command, capture_output=True).stdout)["before"]["estimated_ms"]
        model = (folder / "model.tflite").read_bytes()
        time = median_seconds(loaded_litert(model, load_arrays(folder / "inputs.npz"), OpResolverType.AUTO)) * 1e3
        print(f"{folder.name}: {estimate:.3g} ms estimated, {time:.3g} ms measured")
        factors.append(max(estimate / time, time / estimate))
    print(f"off by a factor of {statistics.median(factors):.2f} in the median, and {max(factors):.2f} at worst")


if __name__ == "__main__":
    print_errors(map(Path, sys.argv[1:])) if sys.argv[1:] else print_costs()

#!/usr/bin/env python3
"""How many small changes to a model `opfit verify` catches without real inputs.

    verify_mutants.py COUNT FOLDER...

Each folder holds model.tflite and inputs.npz, and gives up to COUNT mutants.
A mutant counts if LiteRT shows that it matters on those inputs: an
integer or quantised output changes, or a float one moves by more than 0.1% of its peak. Exits with 1 below 99%.
OPFIT_MISSED names a folder for the mutants that were missed.
"""

import collections
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from support import BINARY, load_arrays
from tflite_files import run_litert

Op, Type = schema.BuiltinOperator, schema.TensorType
WEIGHT_TYPES = {Type.FLOAT32: "f4", Type.FLOAT16: "f2", Type.INT8: "i1", Type.UINT8: "u1"}
ORDERED = {Op.SUB, Op.DIV, Op.CONCATENATION, Op.PACK, Op.BATCH_MATMUL, Op.POW, Op.LESS, Op.GREATER, Op.FLOOR_DIV}
AXIS_OPERAND = {Op.ARG_MAX: 1, Op.ARG_MIN: 1, Op.MEAN: 1, Op.SUM: 1, Op.REDUCE_MAX: 1, Op.SPLIT: 0, Op.TRANSPOSE: 1}


def possible_changes(model):
    """By kind: functions that take a random generator and return (object, attribute, new value)."""
    changes, graph = collections.defaultdict(list), model.subgraphs[0]

    def data_of(tensor):
        data = model.buffers[tensor.buffer].data
        return None if data is None or not len(data) or tensor.sparsity else np.array(data, "u1")

    def edit_data(tensor, dtype, edit):
        def change(rng):
            values = data_of(tensor).view(dtype)
            edit(values, rng)
            return model.buffers[tensor.buffer], "data", values.view("u1")

        return change

    def swap_rows(rows):
        def edit(values, rng):
            table, row = values.reshape(rows, -1), rng.randrange(rows)
            table[row] = table[row - 1] if rows > 1 else table[row, ::-1]

        return edit

    def shift(values, rng):
        values[:] = np.roll(values, 1) if len(set(values)) > 1 else values - 1

    def rescale(quant):
        return lambda rng: (quant, "scale", np.float32(quant.scale) * np.float32(rng.choice([0.8, 1.25])))

    def option(options, name, *values):
        return lambda rng: (options, name, rng.choice([value for value in values if value != getattr(options, name)]))

    for tensor in graph.tensors:
        if data_of(tensor) is not None and tensor.type in WEIGHT_TYPES and np.size(tensor.shape) > 1:
            rows = next((int(size) for size in tensor.shape if size > 1), 1)
            changes["weight row"].append(edit_data(tensor, WEIGHT_TYPES[tensor.type], swap_rows(rows)))
        if tensor.quantization and tensor.quantization.scale is not None and tensor.type != Type.INT32:
            changes["scale"].append(rescale(tensor.quantization))
    for node in graph.operators:
        code, options = model.operatorCodes[node.opcodeIndex], node.builtinOptions
        op = max(code.builtinCode, code.deprecatedBuiltinCode)
        for kind, name, values in [
            ("padding", "padding", (0, 1)),
            ("stride", "strideW", (1, 2, 3)),
            ("activation", "fusedActivationFunction", (0, 1, 3)),
            ("axis", "axis", (0, 1, 2, 3)),
        ]:
            if hasattr(options, name):
                changes[kind].append(option(options, name, *values))
        if op in ORDERED and len(node.inputs) > 1:
            swapped = [node.inputs[1], node.inputs[0], *node.inputs[2:]]
            changes["swapped operands"].append(lambda rng, node=node, swapped=swapped: (node, "inputs", swapped))
        if op in AXIS_OPERAND or op == Op.PAD:
            parameter = graph.tensors[node.inputs[AXIS_OPERAND.get(op, 1)]]
            if parameter.type == Type.INT32 and data_of(parameter) is not None:
                changes["padding" if op == Op.PAD else "axis"].append(edit_data(parameter, "i4", shift))
    return changes


def matters(mutant, inputs, expected):
    """LiteRT runs it in a child process, since it can crash on a mutant."""
    if (child := os.fork()) == 0:
        try:
            os.close(2)
            for got, want in zip(run_litert(mutant, inputs, OpResolverType.AUTO), expected, strict=True):
                allowed = 1e-3 * np.abs(want[np.isfinite(want)]).max(initial=0) if want.dtype.kind == "f" else 0
                if got.shape != want.shape or not np.allclose(got, want, 0, allowed, equal_nan=True):
                    os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def judge_model(folder, count):
    """Prints a line for each mutant that matters: its kind, verify's status, and what was changed."""
    source, inputs, rng = folder / "model.tflite", load_arrays(folder / "inputs.npz"), random.Random(folder.name)
    try:
        expected = run_litert(source.read_bytes(), inputs, OpResolverType.AUTO)
    except (RuntimeError, ValueError):
        return  # it has custom operators
    if subprocess.run([BINARY, "verify", source, source], capture_output=True).returncode != 0:
        return  # then verify would fail on every mutant, which proves nothing
    model = schema.ModelT.InitFromPackedBuf(source.read_bytes(), 0)
    changes, seen, found = possible_changes(model), set(), 0
    for attempt in range(4 * count if changes else 0):
        kind = rng.choice(sorted(changes))
        owner, name, value = changes[kind][which := rng.randrange(len(changes[kind]))](rng)
        before, builder = getattr(owner, name), flatbuffers.Builder(source.stat().st_size + 65536)
        setattr(owner, name, value)
        builder.Finish(model.Pack(builder), b"TFL3")
        setattr(owner, name, before)
        mutant = bytes(builder.Output())
        if hash(mutant) in seen or seen.add(hash(mutant)) or not matters(mutant, inputs, expected):
            continue
        status = subprocess.run([BINARY, "verify", source, "-"], input=mutant, capture_output=True).returncode
        print(kind, status, f"{folder.name}: {kind} {which}", sep="\t", flush=True)
        if status == 0 and (kept := os.environ.get("OPFIT_MISSED")):
            Path(kept, f"{folder.name}.{attempt}.tflite").write_bytes(mutant)
        if (found := found + 1) == count:
            break


def main(count, folders):
    def in_own_process(folder):
        with tempfile.TemporaryFile() as log:
            return subprocess.check_output([sys.executable, __file__, "--one", count, folder], stderr=log, text=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = [line.split("\t") for lines in pool.map(in_own_process, folders) for line in lines.splitlines()]
    for _, status, what in rows:
        if status == "0":
            print("missed", what)
    for kind in [*sorted({row[0] for row in rows}), "all"]:
        statuses = collections.Counter(row[1] for row in rows if kind in (row[0], "all"))
        caught = statuses["4"] + statuses["1"]
        print(f"{kind}: {caught} of {statuses.total()} caught ({statuses['1']} by an error)")
    return caught >= 0.99 * len(rows)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        judge_model(Path(sys.argv[3]), int(sys.argv[2]))
    else:
        sys.exit(0 if main(sys.argv[1], sys.argv[2:]) else 1)

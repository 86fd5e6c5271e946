"""The XNNPACK target against the real delegate, which must take every accepted node and give the same results."""

import json
import os
import subprocess
import zlib

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from operator_cases import shaped_case, supported
from support import BINARY, assert_close, assert_within, corpus_folders, load_arrays
from tflite_files import Model, loaded_litert, nodes_outside, run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "4"))
DELEGATE_TYPES = {"float32", "float16", "int8", "uint8"}
# Lowered, these still run on XNNPACK's own quantised kernels, which are a step off the reference at times.
ROUNDED_BY_XNNPACK = {"MEAN", "SUM", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}


def placed_nodes(path, placement):
    """The main graph's nodes that `opfit check` puts there, by index."""
    done = subprocess.run([BINARY, "check", path, "--target", "xnnpack", "--json"], capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    nodes = json.loads(done.stdout)["before"]["nodes"]
    return {node["index"]: node for node in nodes if node["subgraph"] == 0 and node["placement"] == placement}


def run_delegated(path, inputs):
    """Checks that the delegate takes what the rules accept. Gives the outputs, or None if they accept nothing."""
    accepted = placed_nodes(path, "backend")
    if not accepted:
        return None
    interpreter = loaded_litert(path.read_bytes(), inputs, OpResolverType.AUTO)
    interpreter.invoke()
    assert not [accepted[index] for index in nodes_outside(interpreter) & accepted.keys()], path
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def convert(opfit, source, result, *flags):
    """Gives the rewrites that were applied."""
    report = result.with_suffix(".json")
    opfit("convert", source, result, "--target", "xnnpack", "--report", report, *flags)
    return json.loads(report.read_text())["rewrites"]


@pytest.mark.parametrize(("op", "typing"), supported())
def test_single_operator(opfit, tmp_path, op, typing):
    source, result = tmp_path / "source.tflite", tmp_path / "result.tflite"
    trials = range(TRIALS if typing.split("*")[0].split("->")[0] in DELEGATE_TYPES else 1)
    cases = [shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode())) for trial in trials]
    if all(case is None for case, _ in cases):
        pytest.skip("LiteRT has no kernel for this operator and type")
    was_delegated = False
    for trial, (case, expected) in enumerate(cases):
        if case is None:
            continue
        source.write_bytes(case.model.to_bytes())
        as_it_is = run_delegated(source, case.inputs)
        rewrites = convert(opfit, source, result)
        got = run_delegated(result, case.inputs) if rewrites else None
        was_delegated = was_delegated or as_it_is is not None or got is not None
        names = {rewrite["name"] for rewrite in rewrites}
        if names & {"dequantize-weights", "unroll-lstm"}:  # these no longer round the input, as the original must
            opfit("convert", source, result, "--target", "xnnpack", "--verify")
            expected = run_litert(result.read_bytes(), case.inputs)
        elif "widen-weights" in names:  # XNNPACK rounds a float input in its own way
            got = run_litert(result.read_bytes(), case.inputs)
        if got is not None:
            is_exact = op not in ROUNDED_BY_XNNPACK and all(rewrite["exactness"] == "exact" for rewrite in rewrites)
            assert_within(got, expected, 0 if is_exact else 1, max(case.tolerance, 1e-4), f"trial {trial}, {result}")
    if not was_delegated:
        pytest.skip("no trial fits")


def rank_7_case(op):
    model, shape = Model(), [1, 1, 1, 2, 1, 2, 2]
    graph = model.main
    x, ints = graph.input("float32", shape), lambda *values: graph.constant(np.int32(values))
    operands, result, table, fields = {
        "FULLY_CONNECTED": (
            [x, graph.constant(np.eye(2, dtype="f4")), -1],
            shape,
            "FullyConnected",
            {"keep_num_dims": 1},
        ),
        "BATCH_MATMUL": ([x, x], shape, "BatchMatMul", {}),
        "SOFTMAX": ([x], shape, "Softmax", {"beta": 1.0}),
        "CONCATENATION": ([x, x], [2, *shape[1:]], "Concatenation", {}),
        "RESHAPE": ([x, ints(8)], [8], "Reshape", {}),
        "TRANSPOSE": ([x, ints(0, 1, 2, 3, 4, 6, 5)], shape, "Transpose", {}),
        "SPLIT": ([ints(6), x], [*shape[:-1], 1], "Split", {"num_splits": 2}),
    }.get(op, ([x, ints(6)], shape[:-1], "Reducer", {}))
    outputs = [graph.output("float32", result) for _ in range(2 if op == "SPLIT" else 1)]
    graph.node(op, operands, outputs, f"{table}Options", **fields)
    return model.to_bytes(), [np.arange(8, dtype="f4").reshape(shape)]


def loads(model, inputs, resolver):
    try:
        loaded_litert(model, inputs, resolver).invoke()
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize(
    "op",
    [
        "FULLY_CONNECTED",
        "BATCH_MATMUL",
        "SOFTMAX",
        "CONCATENATION",
        "RESHAPE",
        "TRANSPOSE",
        "SPLIT",
        "SUM",
        "MEAN",
        "REDUCE_MIN",
    ],
)
def test_no_node_remains_that_the_delegate_claims_and_fails_on(opfit, tmp_path, op):
    source, result = tmp_path / "source.tflite", tmp_path / "result.tflite"
    model, inputs = rank_7_case(op)
    if not loads(model, inputs, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
        pytest.skip("LiteRT has no kernel of rank 7 for this operator")
    source.write_bytes(model)
    is_called_fatal = "will not load" in opfit("check", source, "--target", "xnnpack", status=3).stdout
    assert is_called_fatal == (not loads(model, inputs, OpResolverType.AUTO))
    convert(opfit, source, result, "--verify")
    assert loads(result.read_bytes(), inputs, OpResolverType.AUTO)


@pytest.mark.parametrize("folder", corpus_folders(), ids=lambda folder: folder.name)
def test_corpus(opfit, tmp_path, folder):
    source, result = folder / "model.tflite", tmp_path / "result.tflite"
    inputs = load_arrays(folder / "inputs.npz")
    try:
        before = run_delegated(source, inputs)
    except RuntimeError:
        # An unknown custom operator, or a node that the delegate claims and then cannot load.
        assert placed_nodes(source, "host")
        before = None
    convert(opfit, source, result, "--exact")
    got = run_delegated(result, inputs)
    if got is not None:
        # The delegate's rounding adds up through a quantised network, so it is compared with itself where it can be.
        assert_within(got, before or load_arrays(folder / "expected.npz"), 0, 1e-3, str(result))
    convert(opfit, source, result)
    run_delegated(result, inputs)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_exact_forms_stay_exact_in_xnnpack(opfit, tmp_path, dtype):
    """Many scales and windows side by side, over an image that has every code and many means halfway between two."""
    rng, codes, model = np.random.default_rng(1), np.iinfo(dtype), Model()
    graph, shape, inputs = model.main, (1, 32, 32, 16), []

    def any_quant():
        return rng.uniform(0.005, 0.1), rng.integers(codes.min, codes.max + 1)

    for size in [2, 3, 4, 6, 7, 14, 32] * 3:
        quant = any_quant()
        x = graph.input(dtype, shape, quant)
        inputs.append(rng.integers(codes.min, codes.max + 1, shape).astype(dtype))
        window = {"filter_height": size, "filter_width": size, "stride_h": 1, "stride_w": 1}
        pooled = graph.output(dtype, shape, quant)
        graph.node("AVERAGE_POOL_2D", [x], [pooled], "Pool2DOptions", fused_activation_function=size % 4, **window)
        for op in ["RELU", "RELU6", "RELU_N1_TO_1"]:
            graph.node(op, [x], [graph.output(dtype, shape, quant)])
            graph.node(op, [x], [graph.output(dtype, shape, any_quant())])

    source, result = tmp_path / "source.tflite", tmp_path / "result.tflite"
    source.write_bytes(model.to_bytes())
    used = {rewrite["name"] for rewrite in convert(opfit, source, result, "--exact")}
    assert used >= {"quantized-average-pool", "quantized-clamp-as-add", "rescale-in-float"}
    assert_close(run_delegated(result, inputs), run_litert(model.to_bytes(), inputs), 0)

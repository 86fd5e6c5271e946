"""What opfit writes as ONNX satisfies the checker, and is right in ONNX Runtime."""

import os
import subprocess
import tomllib
import zlib

import numpy as np
import onnx
import onnxruntime
import pytest
from fitting import conclude, difference
from operator_cases import shaped_case, supported
from random_graphs import RandomGraph
from support import BINARY, CORPUS, SEGNET, load_arrays
from tflite_files import Model, run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "4"))
GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "150"))
FOREIGN_TYPES = ("float64", "uint32", "uint64", "complex64")
# LiteRT approximates these in int16, where ONNX computes them.
UNLIKE = [(op, "int16") for op in ("EXP", "GELU", "LOG", "RSQRT", "RESIZE_BILINEAR")]
UNLIKE += [("SOFTMAX", "int16->int16")]
# Its cases have equal scores, whose order in LiteRT depends on the C++ library.
SUPPRESSION = ("NON_MAX_SUPPRESSION_V4", "float32")
UNLIKE += [SUPPRESSION]
onnxruntime.set_default_logger_severity(4)


def written(folder, model, *flags):
    """The path of the ONNX file, or nothing if an operator has no mapping or the model does not fit."""
    (folder / "in.tflite").write_bytes(model)
    done = subprocess.run(
        [BINARY, "convert", folder / "in.tflite", folder / "out.onnx", *flags], capture_output=True, text=True
    )
    assert done.returncode in (0, 3) or "ONNX" in done.stderr, done.stderr
    return folder / "out.onnx" if done.returncode == 0 else None


def run_onnx(path, inputs, optimized=None):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.optimized_model_filepath = 1, str(optimized or "")
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)})


def fault_in(outputs, expected, steps=1, share=1e-3):
    for got, want in zip(outputs, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype == "int16" and np.abs(np.int32(got) - want).max(initial=0) <= 32 * steps:
            continue  # LiteRT's own int16 functions are tables
        if fault := difference(got, want, steps, share):
            return fault
    return None


def operators_in(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


@pytest.mark.parametrize(
    ("op", "typing"), [p for p in supported() if not p[1].startswith(FOREIGN_TYPES) and p not in UNLIKE]
)
def test_single_operator(tmp_path, op, typing):
    faults = {}
    for trial in range(TRIALS):
        case, expected = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()), fixed=True)
        if case is None or not all(np.isfinite(np.float64(x)).all() for x in [*case.inputs, *map(np.real, expected)]):
            continue  # the two formats differ on NaN
        if path := written(tmp_path, case.model.to_bytes(), "--opset", ["16", "13", "23", "11"][trial % 4]):
            # Dynamic-range operators no longer round their inputs, and int8 resizing has coarse positions in LiteRT.
            steps, share = 3 if op == "RESIZE_BILINEAR" else 1, 3e-2 if typing.startswith("float32*int") else 1e-3
            faults[trial] = fault_in(run_onnx(path, case.inputs), expected, steps, share)
    conclude(faults)


@pytest.mark.parametrize("seed", [seed for seed in range(GRAPHS) if seed % 4 < 2])  # the float ones
@pytest.mark.parametrize("target", [[], ["--target", "mlu370", "--strict"]], ids=["plain", "mlu370"])
def test_random_graph(opfit, tmp_path, seed, target):
    graph = RandomGraph(seed)
    if not (path := written(tmp_path, original := graph.model.to_bytes(), *target)):
        assert target
        pytest.skip("the graph does not fit")
    assert not (fault := fault_in(run_onnx(path, graph.inputs), run_litert(original, graph.inputs))), fault
    if target:
        assert set(operators_in(path)) <= set(tomllib.loads(opfit("targets", "mlu370", "--toml").stdout)["onnx"])


@pytest.mark.parametrize("seed", range(4))
def test_suppression_of_distinct_scores(tmp_path, seed):
    case, _ = shaped_case(*SUPPRESSION, seed, fixed=True)
    boxes, scores = case.inputs
    inputs = [boxes, scores + np.linspace(0, 0.01, len(scores), dtype="f4")]
    model = case.model.to_bytes()
    assert not (fault := fault_in(run_onnx(written(tmp_path, model), inputs), run_litert(model, inputs), 0)), fault


def test_the_interface_and_dynamic_sizes_are_kept(tmp_path):
    graph, rng = Model().main, np.random.default_rng(0)
    operands = [
        graph.input("float32", [-1, -1, -1, 3]),
        graph.constant(np.float32(rng.normal(size=(4, 3, 3, 3)))),
        graph.constant(np.float32([1, 2, 3, 4])),
    ]
    graph.node("CONV_2D", operands, [graph.output("float32", [-1, -1, -1, 4])], "Conv2DOptions", stride_h=2, stride_w=2)
    path = written(tmp_path, model := graph.model.to_bytes(), "--verify")
    assert [port.name for port in onnx.load(path).graph.input] == ["t0_0"]
    for shape in ([1, 6, 6, 3], [2, 9, 4, 3]):
        x = np.float32(rng.normal(size=shape))
        assert not fault_in(run_onnx(path, [x]), run_litert(model, [x]))
    path = written(tmp_path, model, "--channels-first")
    assert operators_in(path) == ["Conv", "Transpose"]
    assert not fault_in(run_onnx(path, [x.transpose(0, 3, 1, 2)]), run_litert(model, [x]))


def attention_block(folder):
    """The path of a transformer's first half, and an input."""
    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]> block (float[1, 6, 64] x) => (float[1, 2, 6, 32] y)
        <int64[4] heads = {1, 6, 2, 32}, float scale = {0.25}> {
            normal = LayerNormalization(x, gain, bias)
            product = MatMul(normal, weights)
            rows = Reshape(product, heads)
            values = Transpose<perm = [0, 2, 1, 3]>(rows)
            keys = Transpose<perm = [0, 2, 3, 1]>(rows)
            scores = MatMul(values, keys)
            scaled = Mul(scores, scale)
            shares = Softmax(scaled)
            y = MatMul(shares, values)
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"gain": [64], "bias": [64], "weights": [64, 64]}.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.3, shape).astype("f4"), name))
    onnx.save(graph, folder / "block.onnx")
    return folder / "block.onnx", random.normal(size=(1, 6, 64)).astype("f4")


@pytest.mark.parametrize(
    ("flags", "fused"),
    [
        (["--target", "mlu370", "--strict"], set()),
        (["--opset", "17"], {"LayerNormalization"}),
        (["--opset", "23"], {"LayerNormalization", "Attention"}),
    ],
)
def test_each_opset_gets_the_fused_operators_that_it_has(opfit, tmp_path, flags, fused):
    source, x = attention_block(tmp_path)
    opfit("convert", source, path := tmp_path / "out.onnx", "--verify", *flags)
    assert {"LayerNormalization", "Attention"} & set(operators_in(path)) == fused
    assert not fault_in(run_onnx(path, [x]), run_onnx(source, [x]))


def test_int4_weights_keep_their_four_bits(opfit, tmp_path):
    source, x = attention_block(tmp_path)
    opfit("convert", source, small := tmp_path / "int4.tflite", "--quantize", "int4")
    opfit("convert", small, packed := tmp_path / "21.onnx", "--opset", "21")
    opfit("convert", small, plain := tmp_path / "13.onnx")
    assert onnx.TensorProto.INT4 in [tensor.data_type for tensor in onnx.load(packed).graph.initializer]
    assert not fault_in(run_onnx(packed, [x]), run_onnx(plain, [x]), share=3e-2)  # MatMulNBits rounds its inputs


def test_segnet_keeps_tensorflows_indices(tmp_path):
    path = written(tmp_path, SEGNET.read_bytes(), "--verify")
    inputs, expected = (load_arrays(SEGNET.with_name(name)) for name in ("inputs.npz", "expected.npz"))
    assert not fault_in(run_onnx(path, inputs), expected, 0, 1e-4)


@pytest.mark.parametrize("name", ["mobilenet_v1_025_f32", "deeplabv3_257_f32"])
def test_transposes_stay_at_the_edge(corpus, tmp_path, name):
    assert (
        operators_in(written(tmp_path, (CORPUS / "models" / name / "model.tflite").read_bytes())).count("Transpose")
        <= 2
    )


def test_onnx_runtime_fuses_the_quantised_layers(corpus, tmp_path):
    folder = CORPUS / "models" / "mlperf_vww_i8"
    run_onnx(
        written(tmp_path, (folder / "model.tflite").read_bytes()),
        load_arrays(folder / "inputs.npz"),
        tmp_path / "fused.onnx",
    )
    fused = operators_in(tmp_path / "fused.onnx")
    assert fused.count("QLinearConv") == 27 and "QGemm" in fused


def test_labels_are_kept(corpus, tmp_path):
    path = written(tmp_path, (CORPUS / "models" / "text_sentiment_f32" / "model.tflite").read_bytes())
    properties = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert len(properties["labels.txt"].split()) == 2 and bytes.fromhex(properties["TFLITE_METADATA.hex"])


@pytest.mark.skipif("OPFIT_LARGE" not in os.environ, reason="it writes 4 GB; set OPFIT_LARGE")
def test_weights_above_2_gb_are_external(opfit, tmp_path):
    graph, rows = Model().main, 9000
    x = graph.input("float32", [1, 16384])
    for index in range(4):  # float16 in the file, and 590 MB each as float32
        halves, weights = (
            graph.constant(np.full((rows, 16384), index, "float16")),
            graph.tensor("float32", [rows, 16384]),
        )
        graph.node("DEQUANTIZE", [halves], [weights])
        graph.node("FULLY_CONNECTED", [x, weights, -1], [graph.output("float32", [1, rows])], "FullyConnectedOptions")
    path = written(tmp_path, graph.model.to_bytes())
    assert path.stat().st_size < 10_000 and path.with_suffix(".onnx.data").stat().st_size > 2**31
    assert [y[0, -1] for y in run_onnx(path, [np.ones((1, 16384), "float32")])] == [0, 16384, 32768, 49152]

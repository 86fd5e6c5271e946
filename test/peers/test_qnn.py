"""The qnn target against Qualcomm's software: what passes --strict, its NPU takes whole and computes right."""

import os
import subprocess
import zlib

import numpy as np
import onnx
import pytest
from fitting import conclude
from isolated import BackendError, isolated
from layer_chains import LayerChain
from operator_cases import shaped_case, supported
from qnn_process import run_qnn
from random_graphs import RandomGraph
from support import BINARY, SEGNET, load_arrays
from test_onnx import FOREIGN_TYPES, UNLIKE, run_onnx, written
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "1"))
GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "60"))
SHARE = int(os.environ.get("OPFIT_SHARE", "3"))  # every third pair of operator and type
STRICT = ["--target", "qnn", "--strict", "--state", "reset"]


def fault_on_npu(path, inputs, expected):
    """Floats there are float16, and so are some steps on quantised values. A few results may cross a threshold."""
    try:
        outputs = isolated(run_qnn, path, inputs, seconds=120)
    except BackendError as error:
        return f"refused: {' '.join(node.op_type for node in onnx.load(path).graph.node)[:300]}: {str(error)[:20]}"
    for got, want in zip(outputs, expected, strict=True):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"{got.dtype}{got.shape} instead of {want.dtype}{want.shape}"
        peak = np.abs(np.float64(want)).max()
        allowed = (
            0.02 * peak + 1e-3
            if want.dtype.kind == "f"
            else {"int8": 5, "uint8": 5, "int16": 700}.get(want.dtype.name, 0)
        )
        wrong = ~(np.abs(np.float64(got) - want) <= allowed)
        if wrong.mean() > 0.05:
            return f"{wrong.sum()} of {wrong.size} differ: {got[wrong][:4]} instead of {want[wrong][:4]}"
    return None


def suits_float16(arrays):
    return all(np.abs(np.float64(x)).max(initial=0) < (6e4 if x.dtype.kind == "f" else 2**31) for x in arrays)


# The provider takes no graph that only converts floats. Random graphs have those operators among others.
CONVERSIONS = [p for p in supported() if p[0].endswith("QUANTIZE") and "float" in p[1]]
PAIRS = [p for p in supported() if not p[1].startswith(FOREIGN_TYPES) and p not in [*UNLIKE, *CONVERSIONS]]


@pytest.mark.parametrize(("op", "typing"), PAIRS[::SHARE])
def test_single_operator(tmp_path, op, typing):
    faults = {}
    for trial in range(TRIALS):
        case, expected = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()), fixed=True)
        if case is None or not suits_float16([*case.inputs, *map(np.real, expected)]):
            continue
        if path := written(tmp_path, case.model.to_bytes(), *STRICT):
            faults[trial] = fault_on_npu(path, case.inputs, expected)
    conclude(faults)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(tmp_path, seed):
    graph = RandomGraph(seed)
    expected = run_litert(model := graph.model.to_bytes(), graph.inputs)
    if any(y.size == 0 for y in expected):
        pytest.skip("the compiler refuses to pass on an empty input")
    if not (path := written(tmp_path, model, *STRICT)) or not suits_float16(expected):
        pytest.skip("the graph does not fit")
    assert not (fault := fault_on_npu(path, graph.inputs, expected)), fault


# A padding before a transposed convolution, a narrow average, a maximum of one column, and a window inside a padding.
HARD_CHAINS = [1119, 1497, 1668, 1755]


@pytest.mark.parametrize("seed", sorted({*range(GRAPHS), *HARD_CHAINS}))
def test_chain_of_layers(tmp_path, seed):
    """The reference is the written file on the CPU, so that the quantiser's own error is left out."""
    chain, mode = LayerChain(seed), [None, "int8", "int16x8"][seed % 3]
    onnx.save(chain.model, source := tmp_path / "in.onnx")
    np.save(tmp_path / "x.npy", x := chain.rng.normal(1, 1, (8, *chain.shape)).astype("f4"))
    flags = ["--quantize", mode, "--calibration", tmp_path / "x.npy"] if mode else []
    done = subprocess.run(
        [BINARY, "convert", source, path := tmp_path / "out.onnx", *STRICT, *flags], capture_output=True
    )
    if done.returncode == 3:
        pytest.skip("the chain does not fit")
    assert done.returncode == 0, done.stderr
    assert not (fault := fault_on_npu(path, [x[:1]], run_onnx(path, [x[:1]]))), fault


def test_segnet_keeps_its_pooling_indices(tmp_path):
    inputs, expected = (load_arrays(SEGNET.with_name(name)) for name in ("inputs.npz", "expected.npz"))
    assert not fault_on_npu(written(tmp_path, SEGNET.read_bytes(), *STRICT), inputs, expected)


def test_one_hot_rows_feed_a_quantised_layer(opfit, tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]> embed (int32[1, 2048, 1] x) => (float[1, 2048, 64] y)
        { same = Equal(x, ids) hot = Cast<to = 1>(same) rows = MatMul(hot, table) y = Mul(rows, rows) }"""
    model, rng = onnx.parser.parse_model(text), np.random.default_rng(0)
    constants = {"ids": np.arange(257, dtype="i4").reshape(1, 1, -1), "table": rng.normal(size=(257, 64)).astype("f4")}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    onnx.save(model, source := tmp_path / "in.onnx")
    np.save(tmp_path / "x.npy", x := rng.integers(0, 257, (2, 2048, 1), "i4"))
    flags = ["--quantize", "int16x8", "--calibration", tmp_path / "x.npy"]
    opfit("convert", source, path := tmp_path / "out.onnx", *STRICT, *flags)
    assert not (fault := fault_on_npu(path, [x[:1]], run_onnx(source, [x[:1]]))), fault


@pytest.mark.parametrize("flags", [[], ["--quantize", "int8"], ["--quantize", "int16x8"]])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "layer",
    [
        "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)",
        "AveragePool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(x)",
        "AveragePool<kernel_shape = [3, 3]>(padded)",
        "AveragePool<kernel_shape = [2, 2]>(padded)",
        "GlobalAveragePool(padded)",
        "AveragePool<kernel_shape = [2, 2]>(cropped)",
        "Conv<pads = [0, 0, 1, 1]>(cropped, square)",
        "ConvTranspose<strides = [3, 3], output_padding = [2, 1], group = 1>(x, square)",
        "Conv<strides = [2, 2], group = CHANNELS>(x, depthwise)",
    ],
)
def test_windows_that_the_compiler_gets_wrong_are_avoided(opfit, tmp_path, layer, channels, flags):
    text = f"""<ir_version: 8, opset_import: ["": 17]> window (float[1, CHANNELS, 5, 9] x) => (float[N, C, H, W] y)
        <int64[8] pads = {{0, 0, 1, 1, 0, 0, 1, 1}}, int64[4] begins = {{0, 0, 1, 1}}, int64[4] ends = {{1, 9, 9, 9}}>
        {{ padded = Pad(x, pads) cropped = Slice(x, begins, ends) y = {layer} }}"""
    model, rng = onnx.parser.parse_model(text.replace("CHANNELS", str(channels))), np.random.default_rng(0)
    for name, inputs in {"square": channels, "depthwise": 1}.items():
        weights = rng.uniform(0.2, 1, (channels, inputs, 2, 2)).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, source := tmp_path / "in.onnx")
    np.save(tmp_path / "x.npy", x := rng.uniform(1, 3, (20, channels, 5, 9)).astype("f4"))
    calibration = ["--calibration", tmp_path / "x.npy"] if flags else []
    refused = [("(x, depthwise)", "int8"), ("GlobalAveragePool", "int16x8")]
    status = 3 if channels == 3 and any(part in layer and mode in flags for part, mode in refused) else 0
    opfit("convert", source, path := tmp_path / "out.onnx", *STRICT, *flags, *calibration, status=status)
    if status != 0:
        return
    assert not (fault := fault_on_npu(path, [x[:1]], run_onnx(source, [x[:1]]))), fault


def test_equal_codes_keep_their_own_scales(opfit, tmp_path):
    """Both constants are quantised to the highest code."""
    text = """<ir_version: 8, opset_import: ["": 17]> affine (float[1, 64] x) => (float[1, 64] y)
        <float gain = {0.07}, float offset = {1.6}>
        { a = Mul(x, x) b = Mul(a, gain) c = Add(b, offset) y = Mul(c, x) }"""
    onnx.save(onnx.parser.parse_model(text), source := tmp_path / "in.onnx")
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).uniform(-3, 3, (20, 64)).astype("f4"))
    flags = ["--quantize", "int16x8", "--calibration", tmp_path / "x.npy"]
    opfit("convert", source, path := tmp_path / "out.onnx", *STRICT, *flags)
    assert not (fault := fault_on_npu(path, [x[:1]], run_onnx(source, [x[:1]]))), fault


@pytest.mark.parametrize(("mode", "code"), [("int8", onnx.TensorProto.UINT8), ("int16x8", onnx.TensorProto.UINT16)])
def test_quantised_layers_stay_integers(tmp_path, mode, code):
    source, path = SEGNET.parents[1] / "onnx" / "cnn.onnx", tmp_path / "out.onnx"
    (x,) = load_arrays(source.with_name("inputs.npz"))
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(x.mean(), x.std(), (20, *x.shape[1:])).astype("f4"))
    flags = ["--quantize", mode, "--calibration", tmp_path / "x.npy", "--verify"]
    subprocess.run([BINARY, "convert", source, path, *STRICT, *flags], check=True)
    graph = onnx.load(path).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    writers = {node.output[0]: node for node in graph.node}
    layers = [node for node in graph.node if node.op_type == "Conv"]
    assert layers
    for node in layers:
        assert [types[writers[name].input[2]] for name in node.input[:2]] == [code, onnx.TensorProto.INT8]
    assert not fault_on_npu(path, [x[:1]], run_onnx(path, [x[:1]]))

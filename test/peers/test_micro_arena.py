"""The arena that opfit reports is the smallest that TFLite Micro runs the model in, and its own kernels are known."""

import json
import os
import subprocess

import numpy as np
import pytest
import random_graphs
from ai_edge_litert import schema_py_generated as schema
from fitting import fitted_model
from flatbuffers import flexbuffers
from isolated import BackendError, isolated
from limit_probes import conv, matmul, pool, softmax
from micro_process import run_micro
from random_graphs import RandomGraph
from single_ops.case import Case
from single_ops.fused import svdf
from support import BINARY, assert_close, assert_within, load_arrays
from test_ethos_u import left_on_cpu
from tflite_files import run_litert
from tflite_micro.tensorflow.lite.micro.compression import SpecBuilder, compress
from tflite_micro.tensorflow.lite.micro.compression.spec import PerTensor

GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "40"))


def assert_least_arena(model, arena, inputs, outputs):
    """Returns the outputs."""
    results = run_micro(model, inputs, outputs, arena)
    assert_close(results, run_micro(model, inputs, outputs), 0)
    with pytest.raises(BackendError):
        run_micro(model, inputs, outputs, arena - 16)
    return results


def fitted_case(folder, case):
    """The written model and the report's last assessment."""
    (folder / "source.tflite").write_bytes(case.model.to_bytes())
    command = [
        BINARY,
        "convert",
        "source.tflite",
        "out.tflite",
        "--target",
        "tflite-micro",
        "--strict",
        "--report",
        "-",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return (folder / "out.tflite").read_bytes(), json.loads(done.stdout)["after"]


def on_our_runtime(opfit, folder, case):
    """The outputs of the source that fitted_case wrote."""
    np.savez(folder / "inputs.npz", *case.inputs)
    opfit("run", folder / "source.tflite", "--input", folder / "inputs.npz", "--output", folder / "outputs.npz")
    return load_arrays(folder / "outputs.npz")


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(tmp_path, seed):
    graph = RandomGraph(seed)
    if not (fitted := fitted_model("tflite-micro", tmp_path, graph.model.to_bytes(), "--io-int32")):
        pytest.skip("the graph does not fit")
    inputs = [array.astype("int32") if array.dtype == "int64" else array for array in graph.inputs]
    assert_least_arena(fitted[0], fitted[1]["after"]["arena_bytes"], inputs, graph.model.main.flat.outputs)


def test_least_arena_of_large_random_graphs(tmp_path, monkeypatch):
    """With the offline plan, a new order and tiles, the bytes are those that the runtime's own planner gives."""
    monkeypatch.setattr(random_graphs, "MAX_ELEMENTS", 200_000)
    tiled = 0
    for seed in range(2 * GRAPHS):
        graph = RandomGraph(seed, [1, 40 + seed % 23, 32 + seed % 5, 4 + seed % 7])
        graph.model.main.flat.outputs = outputs = graph.model.main.flat.outputs[-1 - seed % 2 :]
        source = graph.model.to_bytes()
        if not (plain := fitted_model("tflite-micro", tmp_path, source, "--io-int32")):
            continue
        model, report = fitted_model("tflite-micro", tmp_path, source, "--io-int32", "--max-arena", "min")
        inputs = [array.astype("int32") if array.dtype == "int64" else array for array in graph.inputs]
        wanted = run_micro(plain[0].replace(b"OfflineMemory", b"IgnoredMemory"), inputs, outputs)
        for file, arena in (model, report["after"]["arena_bytes"]), (plain[0], plain[1]["after"]["arena_bytes"]):
            got = assert_least_arena(file, arena, inputs, outputs)
            assert [array.tobytes() for array in got] == [array.tobytes() for array in wanted], f"seed {seed}"
        tiled += any(rewrite["name"] == "tile" for rewrite in report["rewrites"])
    assert tiled >= GRAPHS // 4


@pytest.mark.parametrize("batch", [(), (2, 3, 2)])
def test_batch_matmul(tmp_path, batch):
    model, after = fitted_case(tmp_path, case := matmul(20, 30, 40, batch))
    assert_least_arena(model, after["arena_bytes"], case.inputs, [None])


def fft(name, dtype, sizes):
    options = {"T": getattr(schema.TensorType, dtype.upper()), "fft_length": 96}
    return name, [(dtype, [2, sizes[0]])], [(dtype, [2, sizes[1]])], options


SHORTS, ENERGIES, FLAG = ("int16", [8]), ("uint32", [8]), ("bool", [])
STACKING = {"num_channels": 8, "stacker_left_context": 2, "stacker_right_context": 1, "stacker_step": 1}
SUBTRACTION = dict.fromkeys(
    [
        "alternate_one_minus_smoothing",
        "alternate_smoothing",
        "clamping",
        "min_signal_remaining",
        "num_channels",
        "one_minus_smoothing",
        "smoothing",
        "smoothing_bits",
        "spectral_subtraction_bits",
    ],
    8,
)
# The resolver's method, and the operator's name, inputs, outputs and options.
CUSTOM_KERNELS = [
    ("AddCircularBuffer", ("CIRCULAR_BUFFER", [("int8", [1, 1, 1, 4])], [("int8", [1, 5, 1, 4])], {"cycles_max": 1})),
    ("AddDelay", ("SignalDelay", [("int16", [3, 50])], [("int16", [3, 50])], {"delay_length": 7})),
    ("AddEnergy", ("SignalEnergy", [("int16", [16])], [ENERGIES], {"end_index": 8, "start_index": 0})),
    ("AddFftAutoScale", ("SignalFftAutoScale", [SHORTS], [SHORTS, ("int32", [])], {})),
    ("AddFilterBank", ("SignalFilterBank", [ENERGIES, *[SHORTS] * 5], [("uint64", [7])], {"num_channels": 7})),
    (
        "AddFilterBankLog",
        ("SignalFilterBankLog", [ENERGIES], [SHORTS], {"input_correction_bits": 3, "output_scale": 8}),
    ),
    (
        "AddFilterBankSpectralSubtraction",
        ("SignalFilterBankSpectralSubtraction", [ENERGIES], [ENERGIES] * 2, SUBTRACTION),
    ),
    ("AddFilterBankSquareRoot", ("SignalFilterBankSquareRoot", [("uint64", [8]), ("int32", [])], [ENERGIES], {})),
    (
        "AddFramer",
        (
            "SignalFramer",
            [("int16", [3, 40])],
            [("int16", [3, 2, 50]), FLAG],
            {"frame_size": 50, "frame_step": 20, "prefill": True},
        ),
    ),
    (
        "AddOverlapAdd",
        ("SignalOverlapAdd", [("float32", [3, 2, 50])], [("float32", [3, 40])], {"T": 0, "frame_step": 20}),
    ),
    ("AddPCAN", ("SignalPCAN", [ENERGIES, ENERGIES, ("int16", [125])], [ENERGIES], {"snr_shift": 6})),
    ("AddStacker", ("SignalStacker", [SHORTS], [("int16", [32]), FLAG], STACKING)),
    ("AddWindow", ("SignalWindow", [("int16", [2, 8]), SHORTS], [("int16", [2, 8])], {"shift": 12})),
    *(("AddRfft", fft("SignalRfft", dtype, (96, 98))) for dtype in ("int16", "int32", "float32")),
    *(("AddIrfft", fft("SignalIrfft", dtype, (98, 96))) for dtype in ("int16", "int32", "float32")),
]


def custom_case(name, inputs, outputs, options):
    case = Case(name, "float32", 0)
    results = [case.output(dtype, None, shape) for dtype, shape in outputs]
    for tensor in results:
        case.graph.flat.tensors[tensor].hasRank = True
        case.graph.flat.tensors[tensor].isVariable = (name, inputs[0][0]) == ("CIRCULAR_BUFFER", "int8")
    operands = [case.input(np.ones(shape, dtype)) for dtype, shape in inputs]
    case.node(operands, results, custom_options=flexbuffers.Dumps(options))
    return case


@pytest.mark.parametrize(("method", "operator"), CUSTOM_KERNELS)
def test_custom_kernel(opfit, tmp_path, method, operator):
    model, after = fitted_case(tmp_path, case := custom_case(*operator))
    assert after["register"] == [method]
    run_micro(model, case.inputs, operator[2], after["arena_bytes"])
    with pytest.raises(BackendError):
        run_micro(model, case.inputs, operator[2], after["arena_bytes"] - 16)

    name, inputs, outputs, options = operator
    mistyped = custom_case(name, [("uint8", inputs[0][1]), *inputs[1:]], outputs, options)
    (path := tmp_path / "mistyped.tflite").write_bytes(mistyped.model.to_bytes())
    assert "[custom-operands]" in opfit("check", path, "--target", "tflite-micro", status=3).stdout
    with pytest.raises(BackendError):
        run_micro(path.read_bytes(), mistyped.inputs, outputs)


def test_compressed_weights(tmp_path):
    case = conv((6, 6), depth=4, channels=4)
    wanted = run_litert(case.model.to_bytes(), case.inputs)
    tables = SpecBuilder().add_tensor(subgraph=0, tensor=1).with_lut(index_bitwidth=2, mode=PerTensor()).build()
    case.model.flat = schema.ModelT.InitFromPackedBuf(bytes(compress(case.model.to_bytes(), tables)), 0)
    model, after = fitted_case(tmp_path, case)
    assert after["register"] == ["AddConv2D", "AddDecode"]
    assert_close(assert_least_arena(model, after["arena_bytes"], case.inputs, wanted), wanted, 0)


def test_offline_plan(tmp_path):
    case = conv((20, 20))
    entry = schema.MetadataT()
    entry.name, entry.buffer = "OfflineMemoryAllocation", len(case.model.flat.buffers)
    case.model.flat.metadata = [entry]
    case.model.flat.buffers.append(schema.BufferT())
    case.model.flat.buffers[-1].data = np.array([0, 0, 4, 640, -1, -1, -1], "i4").view("u1")
    model, after = fitted_case(tmp_path, case)
    assert after["arena_bytes"] > 640 + 2 * 800  # the result does not fit in the gap before the input
    assert_least_arena(model, after["arena_bytes"], case.inputs, [None])


@pytest.mark.parametrize("has_weights", [True, False])
def test_output_of_vela(opfit, tmp_path, has_weights):
    case = conv((40, 40)) if has_weights else pool("MAX_POOL_2D", (40, 40), (2, 2))
    for port in (*case.graph.flat.inputs, *case.graph.flat.outputs):  # as Keras writes them
        case.graph.flat.tensors[port].shapeSignature = [-1, *case.graph.flat.tensors[port].shape[1:]]
    (tmp_path / "fitted.tflite").write_bytes(case.model.to_bytes())
    assert isolated(left_on_cpu, tmp_path, "ethos-u", seconds=120) == []
    flags = "--target", "tflite-micro", "--strict", "--report", "-"
    after = json.loads(opfit("convert", tmp_path / "fitted_vela.tflite", tmp_path / "model.cc", *flags).stdout)["after"]
    graph = schema.ModelT.InitFromPackedBuf((tmp_path / "fitted_vela.tflite").read_bytes(), 0).subgraphs[0]
    scratch = graph.tensors[graph.operators[0].inputs[2]].shape[0]  # which holds the input and the output too
    assert after["register"] == ["AddEthosU"]
    assert scratch < after["arena_bytes"] < scratch + 2048
    assert "g_model_len" in (tmp_path / "model.cc").read_text()


@pytest.mark.parametrize("length", [512, 1000, 8191, 8192])
def test_long_softmax(opfit, tmp_path, length):
    case = softmax([3, length])
    case.inputs[0][0] = 0
    case.inputs[0][1] = np.where(np.arange(length) < 5, case.inputs[0][1], -128)
    model, after = fitted_case(tmp_path, case)
    (got,) = assert_least_arena(model, after["arena_bytes"], case.inputs, [None])
    assert_within([got], on_our_runtime(opfit, tmp_path, case), 1, 0, f"{length} values")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("typing", "state"),
    [("float32*float32", "int16"), ("float32*int8", "int16"), ("int8*int8", "int16"), ("int8*int8", "int8")],
)
def test_svdf_series(opfit, tmp_path, typing, state, seed):
    svdf(case := Case("SVDF", typing, seed), steps=8, state_type=state)
    model, after = fitted_case(tmp_path, case)
    on_micro = assert_least_arena(model, after["arena_bytes"], case.inputs, case.inputs)
    ours = on_our_runtime(opfit, tmp_path, case)
    if state != "int8":  # which LiteRT lacks
        assert_close(ours, run_litert(case.model.to_bytes(), case.inputs), 1e-4)
        assert_close(on_micro, run_litert(model, case.inputs), 1e-4)
    if typing != "float32*int8":
        assert_close(ours, on_micro, 1e-4)

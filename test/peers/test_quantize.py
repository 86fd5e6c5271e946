"""What the quantiser writes loads in LiteRT, with and without XNNPACK, and computes what our runtime does."""

import json
import os
import subprocess
import zlib

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from isolated import isolated
from operator_cases import shaped_case, supported
from PIL import Image
from random_graphs import RandomGraph
from support import BINARY, SEGNET, load_arrays
from test_ethos_u import fault_in_vela
from tflite_files import Model, run_litert

GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "100"))
RESOLVERS = [OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.AUTO]


def decibels(want, got):
    want, got = np.float64(want), np.float64(got)
    return 10 * np.log10((np.sum(want**2) + 1e-6) / (np.sum((want - got) ** 2) + 1e-12))


def quantized(folder, model, inputs, mode, *flags):
    """The output and its report, or nothing if the inputs are zeros or the model makes NaN of them."""
    (folder / "in.tflite").write_bytes(model)
    np.savez(folder / "in.npz", *inputs)
    command = [BINARY, "convert", folder / "in.tflite", folder / "out.tflite", "--quantize", mode, "--report", "-"]
    done = subprocess.run([*command, "--calibration", folder / "in.npz", *flags], capture_output=True, text=True)
    assert done.returncode == 0 or "NaN" in done.stderr or "all zeros" in done.stderr, done.stderr
    return None if done.returncode else ((folder / "out.tflite").read_bytes(), json.loads(done.stdout))


def check_in_litert(opfit, folder, model, inputs, least=20):
    opfit("run", folder / "out.tflite", "--input", folder / "in.npz", "--output", folder / "out.npz")
    for resolver in RESOLVERS:
        for ours, theirs in zip(
            load_arrays(folder / "out.npz"), isolated(run_litert, model, inputs, resolver), strict=True
        ):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if ours.dtype.kind == "f" and np.abs(np.float64(ours)).max(initial=0) < 1e30:
                assert decibels(ours, theirs) >= least


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize(
    ("op", "typing"),
    [
        p
        for p in supported()
        if p[0].isupper() and p[1] in ("float32", "float32*float32", "float32->float32", "float32*float32->float32")
    ],
)
def test_single_operator(opfit, tmp_path, op, typing, mode):
    for trial in range(int(os.environ.get("OPFIT_TRIALS", "2"))):
        case, _ = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()), fixed=True)
        if case is None or not case.inputs or not all(array.size for array in case.inputs):
            continue
        if done := quantized(tmp_path, case.model.to_bytes(), case.inputs, mode):
            check_in_litert(opfit, tmp_path, done[0], case.inputs)


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("seed", [seed for seed in range(GRAPHS) if seed % 4 < 2])  # the float ones
def test_random_graph(opfit, tmp_path, seed, mode):
    graph = RandomGraph(seed)
    inputs = [array + 1 if array.dtype.kind == "f" and not array.any() else array for array in graph.inputs]
    model, _ = quantized(tmp_path, graph.model.to_bytes(), inputs, mode)
    check_in_litert(opfit, tmp_path, model, inputs, least=10)


def classifier(rng):
    """A convolution and two dense layers."""
    graph = Model().main

    def weights(*shape):
        return graph.constant(np.float32(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)))

    def step(op, inputs, shape, table=None, **fields):
        graph.node(op, inputs, [result := graph.tensor("float32", shape)], table, **fields)
        return result

    x = step(
        "CONV_2D",
        [graph.input("float32", [1, 8, 8, 3]), weights(64, 3, 3, 3), weights(64)],
        [1, 8, 8, 64],
        "Conv2DOptions",
        stride_h=1,
        stride_w=1,
        fused_activation_function=1,
    )
    x = step("MEAN", [x, graph.constant(np.int32([1, 2]))], [1, 64], "ReducerOptions")
    x = step("FULLY_CONNECTED", [x, weights(64, 64), weights(64)], [1, 64], "FullyConnectedOptions")
    graph.flat.outputs.append(step("FULLY_CONNECTED", [x, weights(20, 64), -1], [1, 20], "FullyConnectedOptions"))
    return graph.model.to_bytes()


@pytest.mark.parametrize(
    ("mode", "least"), [("int8", 30), ("int16x8", 38), ("dynamic", 35), ("float16", 60), ("int4", 16)]
)
def test_every_mode_is_right_in_litert(tmp_path, mode, least):
    rng = np.random.default_rng(0)
    original, images = classifier(rng), np.float32(rng.normal(size=(40, 8, 8, 3)))
    model, _ = quantized(tmp_path, original, [images], mode)
    assert len(model) < 0.7 * len(original)
    for resolver in RESOLVERS:
        assert decibels(run_litert(original, [images[:1]])[0], run_litert(model, [images[:1]], resolver)[0]) >= least


def test_vela_takes_a_quantised_float_model_whole(tmp_path):
    rng = np.random.default_rng(1)
    model, report = quantized(
        tmp_path,
        classifier(rng),
        [np.float32(rng.normal(size=(9, 8, 8, 3)))],
        "int8",
        "--target",
        "ethos-u",
        "--strict",
    )
    (tmp_path / "fitted.tflite").write_bytes(model)
    assert not fault_in_vela(tmp_path, report)


@pytest.mark.parametrize("target", [[], ["--target", "xnnpack"], ["--target", "tim-vx"]])
def test_segnet_keeps_exact_indices(opfit, tmp_path, target):
    images = np.float32(np.random.default_rng(2).normal(size=(6, 64, 96, 3)))
    (tmp_path / "plain.tflite").write_bytes(quantized(tmp_path, SEGNET.read_bytes(), [images], "int8")[0])
    model, _ = quantized(tmp_path, SEGNET.read_bytes(), [images], "int8", "--verify", *target)
    opfit("verify", tmp_path / "plain.tflite", tmp_path / "out.tflite", "--tolerance", 0)
    np.save(tmp_path / "one.npy", images[:1])
    opfit("run", tmp_path / "out.tflite", "--input", tmp_path / "one.npy", "--output", tmp_path / "out.npz")
    for ours, theirs in zip(load_arrays(tmp_path / "out.npz"), run_litert(model, [images[:1]]), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def save_turned(picture, path, orientation):
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # Pillow's transpositions
    exif = Image.Exif()
    exif[0x112] = orientation
    picture.transpose(undo[orientation]).save(path, exif=exif, quality=100, subsampling=0)


SAVERS = {
    "plain.png": lambda picture, path: picture.save(path),
    "UPPER.JPG": lambda picture, path: picture.save(path, quality=100, subsampling=0, progressive=True),
    "alpha.png": lambda picture, path: picture.convert("RGBA").save(path),
    "inks.jpg": lambda picture, path: picture.convert("CMYK").save(path, quality=100, subsampling=0),
    "grey.jpg": lambda picture, path: picture.convert("L").save(path, quality=100),
    "grey16.png": lambda picture, path: Image.fromarray(np.uint16(picture.convert("L"))).save(path),
    "turned.png": lambda picture, path: save_turned(picture, path, 6),
    **{f"turned{n}.jpg": lambda picture, path, n=n: save_turned(picture, path, n) for n in range(2, 9)},
}


@pytest.mark.parametrize("shape", [[1, 9, 14, 3], [1, 3, 50, 40]])
@pytest.mark.parametrize("name", SAVERS)
def test_photos_are_read_as_pillow_reads_them(opfit, tmp_path, name, shape):
    picture = Image.fromarray(np.random.default_rng(3).integers(0, 256, (20, 31, 3), "uint8"))
    SAVERS[name](picture, tmp_path / name)
    graph = Model().main
    graph.node("NEG", [graph.input("float32", shape)], [graph.output("float32", shape)])
    (tmp_path / "model.tflite").write_bytes(graph.model.to_bytes())
    opfit(
        "run",
        tmp_path / "model.tflite",
        "--input",
        tmp_path / name,
        "--mean",
        "10,20,30",
        "--std",
        "2",
        "--output",
        tmp_path / "out.npy",
    )
    got = -np.load(tmp_path / "out.npy")[0]
    got = got if shape[3] == 3 else got.transpose(1, 2, 0)
    seen = picture.convert("L").convert("RGB") if name.startswith("grey") else picture
    want = np.float32(seen.resize(got.shape[1::-1], Image.Resampling.BILINEAR))
    np.testing.assert_allclose(got * 2 + [10, 20, 30], want, atol=1 if name.endswith("png") else 4)


def test_memory_does_not_grow_with_the_samples(tmp_path):
    def peak_kib(samples):
        np.savez(tmp_path / "in.npz", np.random.default_rng(0).random((samples, 64, 96, 3), "float32"))
        command = [BINARY, "convert", SEGNET, tmp_path / "out.tflite", "--quantize", "int16x8", "-q"]
        timed = subprocess.run(
            ["time", "-f", "%M", *command, "--calibration", tmp_path / "in.npz"], capture_output=True, check=True
        )
        return int(timed.stderr.split()[-1])

    assert peak_kib(2000) < peak_kib(500) + 30_000  # the larger file has 110 MB more

"""The installed Python package. test/package/check runs this outside the checkout, beside a copy of the SegNet."""

import _thread
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import opfit
import pytest

SEGNET = Path("model.tflite")
IMAGES = np.random.default_rng(0).normal(size=(10, 64, 96, 3)).astype("float32")


def test_python_and_the_command_write_the_same_verified_model(tmp_path):
    report = opfit.convert(SEGNET, tmp_path / "python.circle", target="onert", strict=True, verify=True)
    assert report["verification"]["agrees"] and "Outputs match" in str(report)
    command = [Path(sys.executable).with_name("opfit"), "convert", SEGNET, tmp_path / "command.circle"]
    subprocess.run([*command, "--target", "onert", "--strict", "--verify"], check=True)
    assert (tmp_path / "python.circle").read_bytes() == (tmp_path / "command.circle").read_bytes()
    version = subprocess.run([command[0], "--version"], capture_output=True, text=True).stdout
    assert version.split()[1] == opfit.__version__


def test_verify_and_bench():
    converted = opfit.convert(SEGNET, rename_output={"Identity": "scores"}).model
    assert opfit.verify(SEGNET, converted, (image for image in IMAGES[:2]))["agrees"]
    assert opfit.verify(SEGNET, converted, IMAGES[:1])["agrees"]
    int8 = opfit.convert(SEGNET, quantize="int8", calibration=IMAGES).model
    with pytest.raises(opfit.ResultsDiffer):
        opfit.verify(SEGNET, int8, IMAGES[:1], min_snr=200)
    timing = opfit.bench(converted, IMAGES[:1], runs=3, profile=True, threads=2)
    assert (timing["runs"], timing["threads"]) == (3, 2) and timing["profile"]
    model = opfit.Model(converted)
    model.reset()
    assert model.outputs[0].name == "scores" and model.signatures == [
        s["key"] for s in opfit.inspect(converted)["signatures"]
    ]


@pytest.mark.parametrize("order", ["opfit, ssl", "ssl, opfit"])
def test_pythons_own_openssl_still_works(order):
    script = f"import {order}, hashlib; ssl.create_default_context(); print(hashlib.sha256().hexdigest()[:8])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "e3b0c442\n"


def test_bundled_libraries_have_their_own_names_and_their_licences():
    package = Path(opfit.__file__).parent
    libraries = [path.name for path in package.with_suffix(".libs").iterdir()]
    assert any(name.startswith("libjpeg-") for name in libraries)
    for name in libraries:
        stem, _, _ = name.rpartition("-")
        assert stem and list(package.glob(f"licenses/{stem}.*copyright")), name


def test_an_output_is_fed_back():
    model = opfit.Model("running_sum.onnx")
    model.feed_back("sum", "total", np.float32([1, 0]))
    assert [port.name for port in model.inputs + model.outputs] == ["x", "square"]
    assert [model.run(x=np.float32([1, 2]))[0].tolist() for _ in range(2)] == [[4, 4], [9, 16]]


def test_bytes_go_in_and_come_out():
    converted = opfit.Model(opfit.convert(SEGNET.read_bytes(), target="xnnpack").model)
    assert converted.inputs[0].shape == (1, 64, 96, 3)
    for got, want in zip(converted.run(input=IMAGES[:1]), opfit.Model(SEGNET)(IMAGES[:1]), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5, strict=True)


def test_any_iterable_calibrates():
    kinds = [IMAGES, (image for image in IMAGES), [[image[None]] for image in IMAGES], {"input": IMAGES.astype(">f8")}]
    models = {opfit.convert(SEGNET, quantize="int8", calibration=kind, input_type="uint8").model for kind in kinds}
    (model,) = models
    assert opfit.Model(model).inputs[0].type == "uint8"
    assert opfit.compare(SEGNET, model, IMAGES[:2])["outputs"][0]["snr_db"] > 5


def test_check_and_inspect():
    assert opfit.check(SEGNET, "xnnpack")["convert_makes_it_fit"]
    assert len(opfit.check(SEGNET)["targets"]) > 5
    assert opfit.inspect(SEGNET)["operators"][0]["operator"] == "CONV_2D"


def test_errors_are_exceptions(tmp_path):
    with pytest.raises(opfit.Error, match="missing.tflite"):
        opfit.inspect("missing.tflite")
    with pytest.raises(ValueError, match="--calibration"):
        opfit.convert(SEGNET, quantize="int8")
    with pytest.raises(TypeError, match="min_snr"):
        opfit.convert(SEGNET, min_snr="high")
    with pytest.raises(opfit.Error, match="expects float32"):
        opfit.Model(SEGNET).run(IMAGES[:1].astype("float64"))
    with pytest.raises(opfit.DoesNotFit) as caught:
        opfit.convert(SEGNET, tmp_path / "out.tflite", target="ethos-u", strict=True)
    assert not caught.value.report["after"]["fits"] and not list(tmp_path.iterdir())


def test_a_long_call_lets_threads_run_and_can_be_interrupted(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits an ignored signal

    def samples():
        yield np.tile(IMAGES, (100, 1, 1, 1))
        threading.Thread(target=lambda: (time.sleep(0.3), _thread.interrupt_main())).start()

    with pytest.raises(KeyboardInterrupt):
        opfit.convert(SEGNET, tmp_path / "out.tflite", quantize="int8", calibration=samples(), isa="scalar", threads=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "keywords", [{}, {"input": "inputs.npz"}, {"channels_last": True, "input_shape": [3, 3, 16, 12]}]
)
def test_an_onnx_conversion_is_verified_against_onnx_runtime(keywords):
    pytest.importorskip("onnxruntime")
    report = opfit.convert("cnn.onnx", verify=True, **keywords)
    assert report["verification"]["agrees"] and report["verification"]["inputs"] == ["expected"]


def test_without_onnx_runtime_the_report_says_what_was_not_checked(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "the import itself was not checked" in str(opfit.convert(Path("cnn.onnx").read_bytes(), verify=True))
    assert [port.shape for port in opfit.Model("cnn.onnx").inputs] == [(-1, 3, 16, 12)]

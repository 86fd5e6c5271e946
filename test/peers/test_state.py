"""A series of runs with --state ports, in LiteRT and in ONNX Runtime, against the original's in LiteRT."""

import json

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from operator_cases import shaped_case

RUNS = 20


def litert_runner(path):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()

    def run(inputs):
        for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

    return run


def onnx_runner(path):
    session = onnxruntime.InferenceSession(path)
    return lambda inputs: session.run(None, dict(zip((x.name for x in session.get_inputs()), inputs, strict=True)))


def series_with_ports(opfit, source, written, frames):
    report = json.loads(opfit("convert", source, written, "--state", "ports", "--report", "-").stdout)
    state = [np.full(port["shape"], port["initial"], port["type"]) for port in report["state"]]
    run, series = (onnx_runner if written.suffix == ".onnx" else litert_runner)(written), []
    for frame in frames:
        output, *state = run([frame, *state])
        series.append(output)
    return np.array(series, "f8")


def original_series(source, frames, keeps_state=True):
    run = litert_runner(source)
    return np.array([(run if keeps_state else litert_runner(source))([frame])[0] for frame in frames], "f8")


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
@pytest.mark.parametrize(("name", "steps"), [("wakeword_nabu_i8", 1), ("dtln_lstm_i8", 1.5)])
def test_streaming_model(opfit, corpus, tmp_path, name, steps, suffix):
    source = corpus / "models" / name / "model.tflite"
    shape = Interpreter(str(source)).get_input_details()[0]["shape"]
    frames = np.random.default_rng(0).integers(-128, -60, (RUNS, *shape)).astype("i1")
    if name.startswith("wakeword"):  # whose output is 0 for noise, so its last layer's input is compared
        logits = opfit("inspect", source, "--operators").stdout.split("FULLY_CONNECTED '")[1].split("'")[0]
        opfit("convert", source, source := tmp_path / "logits.tflite", "--until", logits)
    expected = original_series(source, frames)
    error = rms(series_with_ports(opfit, source, tmp_path / f"ports{suffix}", frames) - expected)
    assert error <= steps
    assert rms(original_series(source, frames, keeps_state=False) - expected) > 3 * steps


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("typing", ["float32*float32", "int8*int8"])
def test_lstm(opfit, tmp_path, typing, seed):
    case, _ = shaped_case("UNIDIRECTIONAL_SEQUENCE_LSTM", typing, seed)
    (source := tmp_path / "source.tflite").write_bytes(case.model.to_bytes())
    operator = case.graph.flat.operators[0]
    is_normalized = len(operator.inputs) > 21 and operator.inputs[21] >= 0
    if (typing == "int8*int8" and is_normalized) or len(case.graph.flat.tensors[operator.inputs[6]].shape) == 1:
        assert "cannot separate its state" in opfit("convert", source, source, "--state", "ports", status=1).stderr
        return
    frames = [case.inputs[0]] * 3
    error = np.abs(
        series_with_ports(opfit, source, tmp_path / "ports.tflite", frames) - original_series(source, frames)
    )
    assert error.max() <= (1e-4 if typing.startswith("float") else 2)

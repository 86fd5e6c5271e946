"""Holds an imported ONNX model to ONNX Runtime's results, as LiteRT runs it."""

import subprocess

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import BINARY


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("f4")


def model_of(text, opset=21, **constants):
    """From ONNX's text form of a graph: `g (float[N,3] x) => (y) { y = Relu(x) }`. Keywords become initialisers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items())
    return model


def converted(folder, model, *flags):
    """The finished process, and the path of its output."""
    onnx.save(model, folder / "model.onnx")
    path = folder / "model.tflite"
    command = [BINARY, "convert", folder / "model.onnx", path, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=300), path


def run_litert(path, feed, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    ports = interpreter.get_input_details()
    assert [port["name"] for port in ports] == list(feed)
    for port in ports:
        interpreter.resize_tensor_input(port["index"], np.shape(feed[port["name"]]), strict=True)
    interpreter.allocate_tensors()
    for port in ports:
        interpreter.set_tensor(port["index"], feed[port["name"]])
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run_onnxruntime(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_same(got, want, tolerance=1e-5):
    """Floats may differ by the tolerance times the largest finite value."""
    for a, b in zip(got, want, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        reach = np.abs(b[np.isfinite(b)]).max(initial=1) if b.dtype.kind == "f" else 0
        np.testing.assert_allclose(a.astype("f8"), b.astype("f8"), rtol=0, atol=tolerance * reach)


def assert_imports(folder, model, *feeds, tolerance=1e-5, flags=(), reference=run_onnxruntime):
    """Converts once, and compares on each feed. Feeds of several shapes show that an axis has stayed dynamic."""
    done, path = converted(folder, model, *flags)
    assert done.returncode == 0, done.stderr
    for feed in feeds:
        want = reference(model, feed)
        for resolver in (OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.AUTO):
            assert_same(run_litert(path, feed, resolver), want, tolerance)
    return path


def operators(path):
    """Each operator's name, and the types of its inputs."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    types = {tensor["index"]: np.dtype(tensor["dtype"]).name for tensor in interpreter.get_tensor_details()}
    return [(op["op_name"], [types.get(i) for i in op["inputs"]]) for op in interpreter._get_ops_details()]

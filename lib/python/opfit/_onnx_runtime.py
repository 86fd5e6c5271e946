"""ONNX Runtime's results for an ONNX model, against which its conversion is verified."""

import importlib
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._values import Array, Source, plain, source_of, tensor_of

TYPES = {"float": "float32", "double": "float64"}


def generated_input(port: Any, position: int, shapes: Mapping[str, Any]) -> Array:
    """Floats in [-1, 1], and integers that are valid as indices and as a mask."""
    sizes = [size if isinstance(size, int) and size >= 0 else 32 if axis else 1 for axis, size in enumerate(port.shape)]
    shape = next((shapes[key] for key in (port.name, str(position), "") if key in shapes), sizes)
    name = port.type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtype(TYPES.get(name, name))
    random = np.random.default_rng(position)
    return np.asarray(random.uniform(-1, 1, shape) if dtype.kind == "f" else np.ones(shape), dtype)


def given_inputs(paths: Any, names: list[str]) -> dict[str, Array]:
    feed: dict[str, Array] = {}
    for path in paths if isinstance(paths, list | tuple) else [paths]:
        loaded = np.load(path)
        for key, array in ({str(len(feed)): loaded} if isinstance(loaded, np.ndarray) else loaded).items():
            feed[key if key in names else names[int(key.removeprefix("arr_"))]] = array
    return feed


def expected_keywords(source: Source, keywords: Mapping[str, Any]) -> dict[str, object]:
    """Empty, unless the source is ONNX, ONNX Runtime is installed, and it can run the same model on the same inputs."""
    is_changed = any(keywords[name] is not None for name in ("expected", "from_", "until"))
    if not keywords["verify"] or is_changed or not _native.is_onnx(source_of(source)):
        return {}
    try:
        runtime = importlib.import_module("onnxruntime")
    except ImportError:
        return {}
    try:
        if keywords["input"] is not None and (keywords["mean"] is not None or keywords["std"] is not None):
            raise ValueError("the inputs are to be scaled with mean and std")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        model = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else os.fspath(source)
        session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        ports = session.get_inputs()
        if keywords["input"] is None:
            given = plain(keywords["input_shape"])
            shapes = given if isinstance(given, Mapping) else {} if given is None else {"": given}
            feed = {port.name: generated_input(port, i, shapes) for i, port in enumerate(ports)}
        else:
            feed = given_inputs(keywords["input"], [port.name for port in ports])
        results = zip(session.get_outputs(), session.run(None, feed), strict=True)
        found: dict[str, object] = {"expected_outputs": [tensor_of(array, port.name) for port, array in results]}
    except Exception as error:  # ONNX Runtime's own errors have no other common base
        warnings.warn(f"the conversion was not compared with ONNX Runtime: {error}", stacklevel=3)
        return {}
    return found if keywords["input"] is not None else found | {"generated_inputs": list(map(tensor_of, feed.values()))}

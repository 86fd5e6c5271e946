"""Runs models on one release of TensorFlow Lite or LiteRT: release_process.py CASES.pickle RESULTS.json.

The release and its NumPy come from PYTHONPATH. Old releases need Python 3.9 and NumPy 1, so arrays travel as
(dtype, shape, bytes). Each case gets two outcomes, without and with the default XNNPACK delegate.
"""

import importlib
import importlib.util
import json
import os
import pickle
import resource
import signal
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np

CASES_PER_CHILD = 400


def import_interpreter():
    for package in ("tflite_runtime", "ai_edge_litert"):
        if importlib.util.find_spec(package):
            return importlib.import_module(f"{package}.interpreter")
    # Only the interpreter is unpacked from TensorFlow's wheel. It needs a decorator and counters from the rest.
    identity = types.SimpleNamespace(tf_export=lambda *_, **__: lambda value: value)
    sys.modules["tensorflow.python.util.tf_export"] = identity
    for name in ("metrics", "metrics_portable", "metrics_nonportable"):
        sys.modules[f"tensorflow.lite.python.{name}"] = mock.Mock(TFLiteMetrics=Uncounted)
    sys.modules["tensorflow.lite.python.metrics"].metrics.TFLiteMetrics = Uncounted
    return importlib.import_module("tensorflow.lite.python.interpreter")


class Uncounted:
    def increase_counter_interpreter_creation(self):
        pass


def array_of(dtype, shape, data):
    return np.frombuffer(data, dtype).reshape(shape)


def is_close(got, want, allowed):
    if got.shape != want.shape:
        return False
    kind = "c16" if want.dtype.kind == "c" else "f8"
    return np.array_equal(got, want) or np.allclose(got.astype(kind), want.astype(kind), 0, allowed, equal_nan=True)


def outcome(lite, path, case, delegates):
    resolver = lite.OpResolverType.AUTO if delegates else lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        interpreter = lite.Interpreter(path, experimental_op_resolver_type=resolver)
        if "outputs" not in case:
            return "ok"
        interpreter.allocate_tensors()
        for detail, stored in zip(interpreter.get_input_details(), case["inputs"]):  # noqa: B905
            if stored[2]:
                interpreter.set_tensor(detail["index"], array_of(*stored))
        interpreter.invoke()
        for detail, (stored, allowed) in zip(interpreter.get_output_details(), case["outputs"]):  # noqa: B905
            if stored[2] and not is_close(interpreter.get_tensor(detail["index"]), array_of(*stored), allowed):
                return "wrong"
    except (RuntimeError, ValueError) as error:
        return "refused: " + " ".join(str(error).split())[:200]
    return "ok"


def outcomes_in_child(lite, jobs):
    """One for each job, up to and including the first that crashes."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            for job in jobs:
                signal.setitimer(signal.ITIMER_PROF, 10)
                with open(os.memfd_create("model"), "wb", buffering=0) as file:  # LiteRT 1.1.0 loads only files
                    file.write(job[0]["model"])
                    os.write(writer, f"{outcome(lite, f'/proc/self/fd/{file.fileno()}', *job)}\n".encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as lines:
        found = lines.read().splitlines()
    os.waitpid(child, 0)
    return found + ["crash"] * (len(found) < len(jobs))


def main():
    lite = import_interpreter()
    jobs = [(case, delegates) for case in pickle.loads(Path(sys.argv[1]).read_bytes()) for delegates in (False, True)]
    results = []
    while len(results) < len(jobs):
        found = outcomes_in_child(lite, jobs[len(results) : len(results) + CASES_PER_CHILD])
        if found[-1] == "crash" and len(found) > 1:  # an earlier case may have damaged the heap
            found.pop()
        results += found
    Path(sys.argv[2]).write_text(json.dumps([results[i : i + 2] for i in range(0, len(results), 2)]))


if __name__ == "__main__":
    main()
